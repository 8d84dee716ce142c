package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

const (
	dialTimeout = 30 * time.Second
	// attemptDelay is how long an address has before the next is tried beside it.
	attemptDelay = 250 * time.Millisecond
	maxAttempts  = 16
)

// dialer is the only code that connects to the world on the task's behalf.
type dialer struct {
	resolver resolver
	own      ownAddresses
	upstream Upstream
	siblings Siblings
}

// Siblings are hosts such as the other containers of a service. A rule that
// allows one grants its addresses although they are private, but never loopback.
type Siblings struct {
	// Resolve returns nothing for a host that is no sibling.
	Resolve func(ruleset.Host) []netip.Addr
	// Dial, if set, connects to those addresses.
	Dial func(context.Context, netip.AddrPort) (*net.TCPConn, error)
}

type connectFunc = func(context.Context, netip.AddrPort) (*net.TCPConn, error)

// serverConn is a connection with the bytes that were read while making it.
type serverConn struct {
	*net.TCPConn
	early []byte
}

// dial resolves t once, checks each address, and connects to one that passed.
// It returns e with the outcome filled in, and no connection unless that is good.
func (d *dialer) dial(ctx context.Context, rules *ruleset.Set, t ruleset.Target, e event.Event) (*serverConn, event.Event) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	start := time.Now()
	var addrs []netip.Addr
	var err error
	if d.siblings.Resolve != nil && t.Host.Name() != ruleset.HostName {
		addrs = d.siblings.Resolve(t.Host)
	}
	sibling, connectTo := len(addrs) > 0, connect
	chained := !sibling && d.upstream.carries(t)
	if !sibling {
		if addrs, err = d.resolver.resolve(ctx, t.Host, chained); err != nil {
			return nil, failed(e, err)
		}
	} else if d.siblings.Dial != nil {
		connectTo = d.siblings.Dial
	}

	var checked []netip.AddrPort
	var refusal event.Event
	for _, addr := range addrs {
		decision := rules.Dial(t, addr, d.own.contains)
		if sibling && decision.Reason == event.PrivateAddress && !ruleset.AddrHost(addr).IsLocalhost() && rules.Connect(t).Verdict == event.Allow {
			decision.Verdict = event.Allow
		}
		if decision.Allowed() {
			checked = append(checked, netip.AddrPortFrom(addr, t.Port))
		} else if refusal.Verdict == "" {
			refusal = e
			refusal.Verdict, refusal.Reason, refusal.Rule, refusal.IP = event.Deny, decision.Reason, decision.Rule.String(), addr
		}
	}
	// An upstream proxy chooses among the addresses itself, so all must pass.
	if refusal.Verdict != "" && (len(checked) == 0 || chained) {
		return nil, refusal
	}

	conn := new(serverConn)
	if chained {
		conn, err = d.upstream.connect(ctx, t)
	} else if conn.TCPConn, err = connectAny(ctx, checked, connectTo); err == nil {
		e.IP = addrPort(conn.RemoteAddr()).Addr()
	}
	if err != nil {
		return nil, failed(e, err)
	}
	e.Dials, e.DialMicros = 1, uint64(time.Since(start).Microseconds())
	return conn, e
}

// failed words an upstream failure without the local ports and resolver
// addresses that would keep equal failures from folding.
func failed(e event.Event, err error) event.Event {
	e.Verdict, e.Detail = event.Error, err.Error()
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		e.Detail = "the host's resolver failed"
		if lookup.IsNotFound {
			e.Detail = "no such host"
		}
	} else if syscallErr, ok := errors.AsType[*os.SyscallError](err); ok {
		e.Detail = syscallErr.Err.Error()
	} else if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		e.Detail = "timed out"
	} else if errors.Is(err, context.Canceled) {
		e.Detail = "the run ended first"
	}
	return e
}

// connectAny tries the addresses in turn, without waiting long for a silent
// one (RFC 8305). It returns the first connection made, or the first error.
func connectAny(ctx context.Context, addrs []netip.AddrPort, connect connectFunc) (*net.TCPConn, error) {
	if len(addrs) == 1 {
		return connect(ctx, addrs[0])
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		conn *net.TCPConn
		err  error
	}
	results := make(chan result, len(addrs))
	var winner result
	for running := 0; running > 0 || len(addrs) > 0; {
		var next <-chan time.Time
		if len(addrs) > 0 {
			go func(addr netip.AddrPort) {
				conn, err := connect(ctx, addr)
				results <- result{conn, err}
			}(addrs[0])
			addrs, running, next = addrs[1:], running+1, time.After(attemptDelay)
		}
		select {
		case <-next:
		case r := <-results:
			running--
			switch {
			case r.conn != nil && winner.conn != nil:
				r.conn.Close()
			case r.conn != nil:
				winner, addrs = r, nil
				cancel()
			case winner == result{}:
				winner = r
			}
		}
	}
	return winner.conn, winner.err
}

func connect(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
	// Not DialTCP: that binds first, which is slower and runs out of ports far sooner.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}
