package proxy

import (
	"bytes"
	"errors"
	"net/http"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// httpRelay carries plain HTTP. It reads every request, to check its Host,
// and relays the replies unread, at the speed of any other tunnel.
type httpRelay struct {
	*client
	// explicit is set on a connection to the explicit proxy, where each
	// request names its own target.
	explicit bool
	up       *upstream
	upTarget ruleset.Target
}

// serveHTTP relays requests until the client is done. Only the explicit proxy
// has read a first one already.
func (c *client) serveHTTP(first *request) {
	r := httpRelay{client: c, explicit: first != nil}
	defer func() {
		if r.up != nil {
			r.up.finish()
		}
	}()
	for req := first; ; req = nil {
		if req == nil {
			if req = r.nextRequest(); req == nil {
				return
			}
		}
		e := r.judge(req)
		if e.Verdict == event.Deny {
			r.refuseInTurn(e)
			return
		}
		if r.inspects(r.rules()) {
			// The connection ends with this request, because the next may be for another host.
			if r.dropUpstream() {
				r.inspectPlain(req, false)
			}
			return
		}
		if !r.forward(req, e) {
			return
		}
	}
}

// nextRequest waits without limit for a request to begin. It returns nil
// after passing on the client's end or refusing what it sent.
func (r *httpRelay) nextRequest() *request {
	for r.skipBlankLines(); len(r.pending) == 0; r.skipBlankLines() {
		if err := r.readMore(); err != nil {
			if r.up != nil {
				r.up.endUpload(err)
			}
			return nil
		}
	}
	r.readDeadline(time.Now().Add(openingTimeout))
	req, err := r.readRequest()
	r.readDeadline(time.Time{})
	if err != nil {
		r.refuseInTurn(r.badOpening(event.HTTP, err))
		return nil
	}
	return req
}

// skipBlankLines drops the line ends that some clients put between requests.
func (s *stream) skipBlankLines() {
	s.consume(len(s.pending) - len(bytes.TrimLeft(s.pending, "\r\n")))
}

// judge returns the event that describes the request, allowed or not.
func (r *httpRelay) judge(req *request) event.Event {
	if req.Method == http.MethodConnect {
		return req.describe(r.denial(event.HTTP, event.Protocol, "CONNECT must be the first request to the explicit proxy"))
	}
	if r.explicit {
		if err := r.retarget(req); err != nil {
			return req.describe(r.badOpening(event.HTTP, err))
		}
	}
	rules := r.rules()
	decision := rules.Connect(r.target)
	if !decision.Allowed() {
		return req.describe(decision.Event(event.HTTP, r.target))
	}
	if r.inspects(rules) && r.proxy.config.Inspection.Certificate == nil {
		return req.describe(r.denial(event.HTTP, event.Protocol, notSetUp))
	}
	hostField, _ := req.field("Host")
	for _, authority := range []string{req.URL.Host, hostField} {
		if refusal, refused := r.checkHost(authority); refused {
			return req.describe(refusal)
		}
	}
	return req.describe(decision.Event(event.HTTP, r.target))
}

// refuseInTurn answers after the replies to earlier requests.
func (r *httpRelay) refuseInTurn(e event.Event) {
	if e = r.record(e); r.dropUpstream() {
		r.tell(e)
	}
}

func (r *httpRelay) dropUpstream() bool {
	up := r.up
	r.up = nil
	return up == nil || up.handOver()
}

// forward sends an allowed request on, and reports whether another may follow.
func (r *httpRelay) forward(req *request, allowed event.Event) bool {
	// HTTP/2 would carry later Host names out of sight, so the offer is withdrawn.
	if offersHTTP2(req.Header) {
		req.remove("Upgrade", "HTTP2-Settings")
	}
	// An upgrade gets a connection of its own, so the first reply on it is its answer.
	_, upgrade := req.field("Upgrade")
	if (upgrade || r.upTarget != r.target) && !r.dropUpstream() {
		return false
	}
	if r.up != nil {
		allowed.IP = r.up.opened.IP
		r.record(allowed)
	} else if r.up, r.upTarget = r.dial(allowed), r.target; r.up == nil {
		return false
	} else if !upgrade {
		r.up.startDownload()
	}

	err := r.up.write(req.head())
	if err == nil {
		err = req.copyBody(r.up.stream, r.stream)
	}
	switched := upgrade && err == nil && r.up.switchesProtocols()
	if upgrade {
		r.up.startDownload()
	}
	if _, bad := errors.AsType[*openingError](err); bad {
		r.record(req.describe(r.badOpening(event.HTTP, err)))
	}
	if err != nil {
		r.up.endUpload(err)
	} else if switched {
		r.up.relayUpload()
	}
	return err == nil && !switched
}

// switchesProtocols waits for the server's status, and leaves it pending.
func (s *stream) switchesProtocols() bool {
	const status = "HTTP/1.1 101"
	for len(s.pending) < len(status) {
		if s.readMore() != nil {
			return false
		}
	}
	return bytes.HasPrefix(s.pending, []byte(status))
}
