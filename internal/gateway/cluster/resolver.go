package cluster

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const (
	// serverTimeout bounds one exchange, once it is connected.
	serverTimeout = 4 * time.Second
	// maxKept is short, since the pods behind a headless Service come and go.
	maxKept = 5 * time.Second
	// absenceKept lets a client's A and AAAA queries share one lookup.
	absenceKept = time.Second
	maxNames    = 1024
)

// resolver asks the cluster's name servers, over TCP, because the keeper lends no other
// sockets. Go's own resolver would read /etc/hosts and /etc/resolv.conf, which a task can write.
type resolver struct {
	servers []netip.AddrPort
	dial    Dial

	mu      sync.Mutex
	lookups map[string]*lookup
}

// lookup is shared by all who want a name, while it is under way and until it expires.
type lookup struct {
	done chan struct{}
	// The rest is set before done is closed.
	answer  answer
	err     error
	expires time.Time
}

// answer is what a name server knows of a name.
type answer struct {
	exists bool
	addrs  []netip.Addr
	keep   time.Duration
}

func (l *lookup) isOver() bool {
	select {
	case <-l.done:
		return time.Now().After(l.expires)
	default:
		return false
	}
}

// lookUp takes a full name. Its errors are of the type *net.DNSError, and that a name does not exist is none.
func (r *resolver) lookUp(ctx context.Context, name string) (answer, error) {
	l := r.join(name)
	if l == nil {
		return answer{}, &net.DNSError{Err: "too many lookups at once", Name: name}
	}
	select {
	case <-l.done:
		return l.answer, l.err
	case <-ctx.Done():
		return answer{}, &net.DNSError{Err: ctx.Err().Error(), Name: name, IsTimeout: true}
	}
}

// join returns nil if there is no room for another lookup.
func (r *resolver) join(name string) *lookup {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.lookups[name]; l != nil && !l.isOver() {
		return l
	}
	if len(r.lookups) >= maxNames {
		r.forgetFinished()
	}
	if len(r.lookups) >= maxNames {
		return nil
	}
	l := &lookup{done: make(chan struct{})}
	r.lookups[name] = l
	go func() {
		defer close(l.done)
		l.answer, l.err = r.askEachServer(name)
		l.expires = time.Now().Add(l.answer.keep)
	}()
	return l
}

func (r *resolver) forgetFinished() {
	for name, l := range r.lookups {
		select {
		case <-l.done:
			delete(r.lookups, name)
		default:
		}
	}
}

func (r *resolver) askEachServer(name string) (answer, error) {
	failure := &net.DNSError{Err: "no name server answered", Name: name}
	for _, server := range r.servers {
		found, ok := r.ask(server, name)
		if ok {
			return found, nil
		}
	}
	return answer{}, failure
}

// ask sends both queries on one connection. One that gives an address makes up for the other's failure.
func (r *resolver) ask(server netip.AddrPort, name string) (found answer, ok bool) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	tcp, err := r.dial(ctx, server)
	if err != nil {
		return answer{}, false
	}
	defer tcp.Close()
	client := dns.Client{Timeout: serverTimeout}
	conn := &dns.Conn{Conn: tcp}
	found.keep = maxKept
	for _, recordType := range []uint16{dns.TypeA, dns.TypeAAAA} {
		reply, _, err := client.ExchangeWithConn(new(dns.Msg).SetQuestion(name+".", recordType), conn)
		switch {
		case err == nil && reply.Rcode == dns.RcodeSuccess:
			found.add(reply.Answer)
		case err == nil && reply.Rcode == dns.RcodeNameError && !found.exists:
			return answer{keep: absenceKept}, true
		default:
			return found, len(found.addrs) > 0
		}
	}
	if len(found.addrs) == 0 {
		found.keep = absenceKept
	}
	return found, true
}

func (a *answer) add(records []dns.RR) {
	a.exists = true
	for _, record := range records {
		a.keep = min(a.keep, time.Duration(record.Header().Ttl)*time.Second)
		var ip net.IP
		switch record := record.(type) {
		case *dns.A:
			ip = record.A
		case *dns.AAAA:
			ip = record.AAAA
		}
		addr, isAddress := netip.AddrFromSlice(ip)
		if isAddress {
			a.addrs = append(a.addrs, addr.Unmap())
		}
	}
}
