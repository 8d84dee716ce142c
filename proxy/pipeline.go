package proxy

import (
	"errors"
	"io"
	"sync"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// serve decides about c.target and carries the connection in the way that its port calls for.
func (c *client) serve() {
	rules := c.rules()
	decision := rules.Connect(c.target)
	if decision.Verdict != event.Allow {
		c.process() // now, while the socket is surely open
	}
	switch {
	case !decision.Allowed():
		c.refuseUnread(decision.Event(event.TCP, c.target))
	case c.inspects(rules):
		c.serveInspected(decision)
	case c.target.Host.Name() == ruleset.HostName:
		c.serveRaw(decision, false)
	case c.target.Port == 80:
		c.serveHTTP(nil)
	case c.target.Port == 443:
		c.serveTLS(decision)
	default:
		c.serveRaw(decision, true)
	}
}

// serveTLS dials only once the ClientHello has passed.
func (c *client) serveTLS(decision ruleset.Decision) {
	var up *upstream
	c.onBorrowedStack(func() {
		if c.fill() == nil && c.admitHello() {
			up = c.dial(decision.Event(event.TLS, c.target))
		}
	})
	if up != nil {
		defer up.finish()
		up.startDownload()
		up.relayUpload()
	}
}

// onBorrowedStack runs f on a goroutine of its own once many connections are
// open. Parsing and dialling grow a stack that would otherwise stay that large
// for as long as the tunnel lasts; with few, the extra hop costs more than it saves.
func (c *client) onBorrowedStack(f func()) {
	const many = 256
	if len(c.proxy.limits.slots) < many {
		f()
		return
	}
	var done sync.WaitGroup
	done.Go(func() {
		defer c.survivePanic()
		f()
	})
	done.Wait()
}

// serveRaw dials at once, because the server may speak first. With checkTLS,
// a client that opens with TLS has its hello checked before any of it goes on.
func (c *client) serveRaw(decision ruleset.Decision, checkTLS bool) {
	up := c.dial(decision.Event(event.TCP, c.target))
	if up == nil {
		return
	}
	defer up.finish()
	up.startDownload()
	if checkTLS {
		if err := c.fill(); err != nil && !errors.Is(err, io.EOF) {
			up.abort()
			return
		}
		if c.opensWithTLS() && !c.admitHello() {
			up.abort()
			return
		}
	}
	up.relayUpload()
}

// checkClaim judges the name that a client gives in SNI or Host, and returns
// the refusal if there is one. To a granted address any name may be claimed
// that no deny rule covers.
func (c *client) checkClaim(proto event.Proto, field string, claimed ruleset.Target) (refusal event.Event, refused bool) {
	if claimed == c.target {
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

// dial connects to the target and records the attempt, which allowed
// describes. On failure it answers the client and returns nil.
func (c *client) dial(allowed event.Event) *upstream {
	conn, outcome := c.proxy.dialer.dial(c.proxy.ctx, c.rules(), c.target, allowed)
	switch {
	case conn != nil:
		return c.newUpstream(conn, c.record(outcome))
	case outcome.Proto == event.TCP && outcome.Verdict == event.Deny:
		c.refuseUnread(outcome)
	default:
		c.refuse(outcome)
	}
	return nil
}
