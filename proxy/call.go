package proxy

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// call is what the dialer needs to know of the client that it connects.
type call struct {
	target ruleset.Target
	// opening is what the client opened with: event.TLS, event.HTTP, or event.TCP for anything else.
	opening    event.Proto
	recovering recoverFunc
	// life ends whatever the dialer has left running for the connection.
	life context.Context
	// recordFailure is for a request that fails after the dial. It returns the text for the client.
	recordFailure func(r *http.Request, detail string) string
}

// dial connects to the client's target. It returns the attempt with its outcome,
// and a connection only if that is good.
func (c *client) dial(ctx context.Context, attempt event.Event) (*serverConn, event.Event) {
	return c.proxy.dialer.connectFor(ctx, c.rules(), c.callTo(c.target, c.opening), attempt)
}

// dialStorage is dial for a host that the client's target has redirected to.
func (c *client) dialStorage(ctx context.Context, host storageHost) (*serverConn, event.Event) {
	inForce := c.rules()
	attempt := inForce.Connect(c.target).Event(event.HTTP, host.target)
	attempt.Detail = redirectedFrom(c.target)
	rules := inForce.AfterRedirect(c.target, host.target)
	if rules == nil { // the policy has changed since, and now decides by itself
		rules = inForce
	}
	opening := event.HTTP
	if host.tls {
		opening = event.TLS
	}
	return c.proxy.dialer.connectFor(ctx, rules, c.callTo(host.target, opening), attempt)
}

func (c *client) callTo(target ruleset.Target, opening event.Proto) call {
	recordFailure := func(r *http.Request, detail string) string {
		e := ruleset.Decision{Verdict: event.Allow}.Event(event.HTTP, target)
		e.Method = r.Method
		e.Path = r.URL.EscapedPath()
		return c.proxy.explain(c.record(failure(e, detail)))
	}
	return call{target: target, opening: opening, recovering: c.recovering, life: c.proxy.ctx, recordFailure: recordFailure}
}

// peekOpening waits a moment for the client's first bytes, and says what they start.
// A client that expects a greeting sends none.
func (c *client) peekOpening() event.Proto {
	const patience = 200 * time.Millisecond
	c.limitReads(max(patience, c.proxy.config.LeastPatience))
	_ = c.fill() // the next read reports an end or a reset again
	c.unlimitReads()
	line, _, _ := bytes.Cut(c.pending, []byte("\n"))
	switch {
	case bytes.HasPrefix(line, []byte{recordHandshake}):
		return event.TLS
	case bytes.Contains(line, []byte(" HTTP/1.")):
		return event.HTTP
	}
	return event.TCP
}
