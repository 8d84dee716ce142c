package proxy

import (
	"errors"
	"io"
	"sync"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

const (
	httpPort  = 80
	httpsPort = 443
)

// serve decides about c.target and carries the connection in the way that its port calls for.
func (c *client) serve() {
	c.opening = event.TCP
	rules := c.rules()
	decision := rules.Connect(c.target)
	if !decision.Allowed() {
		if c.holdOrRefuse(decision) {
			c.serve()
		}
		return
	}
	c.oweAudit(decision.Event(event.TCP, c.target))
	switch {
	case c.inspects(rules):
		c.serveInspected(decision)
	case c.target.Host.Name() == ruleset.HostName:
		c.serveHostPort(decision)
	case rules.IsRaw(c.target):
		c.serveOtherPort(decision)
	case c.target.Port == httpPort:
		c.serveHTTP(c.nextRequest())
	case c.target.Port == httpsPort:
		c.serveTLS(decision)
	default:
		c.serveOtherPort(decision)
	}
}

// serveHostPort relays a granted port of the host's loopback, whatever it carries.
func (c *client) serveHostPort(decision ruleset.Decision) {
	if c.openRelay(decision.Event(event.TCP, c.target)) {
		c.relay.startDownload()
		c.relay.upload()
	}
}

// serveTLS dials only once the ClientHello has passed.
func (c *client) serveTLS(decision ruleset.Decision) {
	var opened bool
	c.onBorrowedStack(func() {
		if c.fill() == nil && c.admitHello() {
			opened = c.openRelay(decision.Event(event.TLS, c.target))
		}
	})
	if opened {
		c.relay.sendHello()
		c.relay.startDownload()
		c.relay.upload()
	}
}

// onBorrowedStack runs f on a goroutine of its own once many connections are
// open. Parsing and dialling grow a stack, which would otherwise stay that large
// for as long as the tunnel lasts. With few connections, memory does not matter.
//
// Measured with `make bench ROWS=tunnels`: without this, a run with 5,000 open
// tunnels takes 1.15 times the memory, or 20 MiB more.
func (c *client) onBorrowedStack(f func()) {
	const many = 256
	if len(c.proxy.limits.slots) < many {
		growStack(0)
		f()
		return
	}
	var done sync.WaitGroup
	done.Go(func() { c.recovering(f) })
	done.Wait()
}

// growStack makes room for parsing and dialling in one step, while there are few frames
// to move. Measured with the work of `make bench ROWS=connections`, it gives 1.03 times the rate.
//
//go:noinline
func growStack(index int) byte {
	var room [10 << 10]byte
	return room[index]
}

// serveOtherPort dials at once, because the server may speak first. If the
// client opens with TLS, its hello is checked before any of it goes on.
func (c *client) serveOtherPort(decision ruleset.Decision) {
	if c.proxy.dialer.upstreams.mayCarry(c.target) {
		c.opening = c.peekOpening()
	}
	if c.opening == event.TCP && c.target.Port == httpsPort {
		c.opening = event.TLS // ssh is offered on this port to get through proxies
	}
	if !c.openRelay(decision.Event(event.TCP, c.target)) {
		return
	}
	c.relay.startDownload()
	if err := c.fill(); err != nil && !errors.Is(err, io.EOF) {
		c.relay.abort()
		return
	}
	if c.opensWithTLS() && !c.admitHello() {
		c.relay.abort()
		return
	}
	c.relay.upload()
}

// checkClaim judges the name that a client gives in SNI or Host, and returns
// the refusal if there is one. To a granted address any name may be claimed
// that no deny rule covers.
func (c *client) checkClaim(proto event.Proto, field string, claimed ruleset.Target) (refusal event.Event, refused bool) {
	if claimed == c.target {
		return event.Event{}, false
	}
	// A localhost port leads to the host's, and the client knows it by the name or address of loopback.
	if c.target.Host.Name() == ruleset.HostName && claimed.Port == c.target.Port && claimed.Host.IsLocalhost() {
		return event.Event{}, false
	}
	outside := c.proxy.config.Outside
	if outside != nil && claimed.Port == c.target.Port && outside.IsShortFor(claimed.Host, c.target.Host) {
		return event.Event{}, false
	}
	detail := field + " " + claimed.Host.String()
	if claimed.Port != c.target.Port {
		detail = field + " " + claimed.String()
	}
	if c.target.Host.Name() != "" {
		return c.denial(proto, event.NameMismatch, detail), true
	}
	decision := c.rules().Connect(claimed)
	refusal = decision.Event(proto, c.target)
	refusal.Detail = detail
	return refusal, decision.Reason == event.DenyRule
}

// checkHost is checkClaim for an HTTP request's authority, which may be absent.
func (c *client) checkHost(authority string) (refusal event.Event, refused bool) {
	if authority == "" {
		return event.Event{}, false
	}
	claimed, err := ruleset.ParseTarget(authority, c.target.Port)
	if err != nil {
		return c.denial(event.HTTP, event.Malformed, "Host is not a host name"), true
	}
	return c.checkClaim(event.HTTP, "Host", claimed)
}

// openRelay connects to the target, records the attempt and sets c.relay. If it
// cannot connect, it answers the client and returns false.
func (c *client) openRelay(attempt event.Event) bool {
	ctx := c.proxy.ctx
	if attempt.Proto == event.TLS {
		ctx = withHelloToFollow(ctx)
	}
	conn, outcome := c.dial(ctx, attempt)
	switch {
	case conn != nil:
		c.relay = c.newRelay(conn)
		c.relay.opened = c.record(outcome)
		c.proxy.config.Meter.add(c.relay)
	case outcome.Proto == event.TCP && outcome.Verdict == event.Deny:
		c.refuseUnread(outcome)
	default:
		c.refuse(outcome)
	}
	return conn != nil && !c.panicked.Load()
}
