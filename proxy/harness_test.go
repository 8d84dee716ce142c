package proxy

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// loopbackRig runs a Proxy over loopback sockets. Whatever it dials for
// good.test arrives at the test, as a sibling's address would.
type loopbackRig struct {
	t      *testing.T
	proxy  *Proxy
	dialed chan *net.TCPConn

	mu     sync.Mutex
	events []event.Event
}

func newLoopbackRig(t *testing.T) *loopbackRig {
	var config ruleset.Config
	for _, text := range []string{"good.test", "good.test:9000"} {
		pattern, _ := ruleset.ParsePattern(text)
		config.Allow = append(config.Allow, ruleset.Rule{Pattern: pattern})
	}
	rules, err := ruleset.New(config)
	if err != nil {
		t.Fatal(err)
	}
	r := &loopbackRig{t: t, dialed: make(chan *net.TCPConn, 8)}
	r.proxy = New(Config{
		Rules: func() *ruleset.Set { return rules },
		Names: func(netip.Addr) (ruleset.Host, bool) { return ruleset.Host{}, false },
		Events: event.SinkFunc(func(e event.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		}),
		Siblings: Siblings{
			Resolve: func(ruleset.Host) []netip.Addr { return []netip.Addr{netip.MustParseAddr("203.0.113.1")} },
			Dial: func(context.Context, netip.AddrPort) (*net.TCPConn, error) {
				near, far := socketPair(t)
				r.dialed <- far
				return near, nil
			},
		},
	})
	return r
}

// socketPair gives its second socket, the test's own, a deadline against hangs.
func socketPair(tb testing.TB) (near, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		panic(err)
	}
	if far, err = listener.AcceptTCP(); err != nil {
		panic(err)
	}
	_ = far.SetDeadline(time.Now().Add(time.Minute))
	tb.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

// connect opens a connection as if the task had made it to target, and sends first.
func (r *loopbackRig) connect(target, first string) *net.TCPConn {
	near, far := socketPair(r.t)
	c := r.proxy.newClient(near)
	c.target, _ = ruleset.ParseTarget(target, 0)
	r.proxy.limits.slots <- struct{}{}
	r.proxy.handlers.Go(func() { r.proxy.handle(c) })
	if _, err := far.Write([]byte(first)); err != nil {
		r.t.Fatal(err)
	}
	return far
}

// finish waits for every connection, and returns the reasons of the denials and the sum of all events.
func (r *loopbackRig) finish() (reasons string, sum event.Amounts) {
	r.proxy.Close()
	for _, e := range r.events {
		reasons += string(e.Reason)
		sum.Add(e.Amounts)
	}
	return reasons, sum
}
