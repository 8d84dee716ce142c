package proxy

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	maxCacheTime  = 30 * time.Second
	maxCacheNames = 4096
	// hostsFileTTL is well within the five seconds for which net keeps that file.
	hostsFileTTL = time.Second
)

// answerCache keeps addresses for as long as their name server allows, up to
// maxCacheTime. They are checked anew for every connection.
type answerCache struct {
	mu      sync.Mutex
	answers map[string]answer
}

type answer struct {
	addrs   []netip.Addr
	expires time.Time
}

func (c *answerCache) get(name string) []netip.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a := c.answers[name]; time.Now().Before(a.expires) {
		return a.addrs
	}
	return nil
}

func (c *answerCache) put(name string, addrs []netip.Addr, ttl time.Duration) {
	if ttl <= 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answers == nil || len(c.answers) >= maxCacheNames {
		c.answers = make(map[string]answer)
	}
	c.answers[name] = answer{addrs: addrs, expires: time.Now().Add(min(ttl, maxCacheTime))}
}

// ttlWatcher learns the TTL that net.Resolver does not tell, from the replies
// that it reads over UDP. It is 0 for TCP.
type ttlWatcher struct {
	mu     sync.Mutex
	seen   bool
	lowest uint32
}

func (w *ttlWatcher) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if udp, ok := conn.(*net.UDPConn); ok {
		return watchedConn{udp, w}, nil
	}
	w.note(0)
	return conn, err
}

func (w *ttlWatcher) note(seconds uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.seen || seconds < w.lowest {
		w.seen, w.lowest = true, seconds
	}
}

func (w *ttlWatcher) ttl() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.seen {
		return hostsFileTTL
	}
	return time.Duration(w.lowest) * time.Second
}

type watchedConn struct {
	*net.UDPConn
	watcher *ttlWatcher
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.UDPConn.Read(p)
	var reply dnsmessage.Parser
	if _, parseErr := reply.Start(p[:n]); parseErr == nil && reply.SkipAllQuestions() == nil {
		for {
			header, parseErr := reply.AnswerHeader()
			if parseErr != nil || reply.SkipAnswer() != nil {
				break
			}
			c.watcher.note(header.TTL)
		}
	}
	return n, err
}
