package proxy

import (
	"bytes"
	"errors"
	"net/http"
	"strings"

	"github.com/postern/postern/event"
)

// serveHTTP carries plain HTTP, from req on, until the client is done. It reads
// every request, to check its Host. The replies are relayed unread, at the speed
// of any other tunnel.
func (c *client) serveHTTP(req *request) {
	for req != nil && c.serveRequest(req) {
		req = c.nextRequest()
	}
}

// serveRequest reports whether another request may follow.
func (c *client) serveRequest(req *request) bool {
	attempt := req.describe(c.judgeRequest(req))
	if attempt.Verdict == event.Deny && c.explicit {
		attempt = c.holdRequest(req, attempt)
	}
	if attempt.Verdict == event.Deny {
		c.refuseInTurn(attempt)
		return false
	}
	c.oweAudit(attempt)
	if !c.inspects(c.rules()) {
		return c.forward(req, attempt)
	}
	if c.handOver() {
		c.inspectPlain(req)
	}
	return false
}

// nextRequest waits without limit for a request to begin. It returns nil
// after passing on the client's end or refusing what it sent.
func (c *client) nextRequest() *request {
	if err := c.skipBlankLines(); err != nil {
		if c.relay != nil {
			c.relay.endUpload(err)
		}
		return nil
	}
	c.limitReads(openingTimeout)
	req, err := c.readRequest()
	c.unlimitReads()
	if err != nil {
		c.refuseInTurn(c.badOpening(event.HTTP, err))
		return nil
	}
	c.opening = event.HTTP
	return req
}

// skipBlankLines drops the line ends that some clients put between requests,
// and waits until something else is pending.
func (s *stream) skipBlankLines() error {
	for {
		s.consume(len(s.pending) - len(bytes.TrimLeft(s.pending, "\r\n")))
		if len(s.pending) > 0 {
			return nil
		}
		if err := s.readMore(); err != nil {
			return err
		}
	}
}

// judgeRequest returns the event for a request, allowed or not.
func (c *client) judgeRequest(req *request) event.Event {
	if req.Method == http.MethodConnect {
		return c.denial(event.HTTP, event.Protocol, "CONNECT must be the first request to the explicit proxy")
	}
	if c.explicit {
		if err := c.retarget(req); err != nil {
			return c.badOpening(event.HTTP, err)
		}
	}
	rules := c.rules()
	decision := rules.Connect(c.target)
	if !decision.Allowed() {
		return decision.Event(event.HTTP, c.target)
	}
	if c.inspects(rules) && c.proxy.config.Inspection.Certificate == nil {
		return c.denial(event.HTTP, event.Protocol, inspectionNotSetUp)
	}
	if refusal, refused := c.checkHosts(req); refused {
		return refusal
	}
	return decision.Event(event.HTTP, c.target)
}

// checkHosts is checkHost for both places in which a request can name its host.
func (c *client) checkHosts(req *request) (refusal event.Event, refused bool) {
	refusal, refused = c.checkHost(req.URL.Host)
	if refused {
		return refusal, true
	}
	hostField, _ := req.field("Host")
	return c.checkHost(hostField)
}

// refuseInTurn answers after the replies to earlier requests.
func (c *client) refuseInTurn(e event.Event) {
	e = c.record(e)
	if c.handOver() {
		c.tell(e)
	}
}

// forward sends an allowed request on, and reports whether another may follow.
func (c *client) forward(req *request, attempt event.Event) bool {
	if offersHTTP2(req.Header) {
		req.remove("Upgrade", "HTTP2-Settings")
	}
	// An upgrade gets a connection of its own, so the first reply on it is its answer.
	_, upgrade := req.field("Upgrade")
	if !upgrade && c.relay != nil && c.relay.target == c.target {
		attempt.IP = c.relay.opened.IP
		c.record(attempt)
		return c.sendRequest(req)
	}
	if !c.handOver() || !c.openRelay(attempt) {
		return false
	}
	if upgrade {
		return c.forwardUpgrade(req)
	}
	c.relay.startDownload()
	return c.sendRequest(req)
}

// forwardUpgrade stops reading requests only if the server agrees to switch protocols.
func (c *client) forwardUpgrade(req *request) bool {
	sent := c.sendRequest(req)
	switched := sent && c.relay.server.switchesProtocols()
	c.relay.startDownload()
	if switched {
		c.relay.upload()
	}
	return sent && !switched
}

// sendRequest passes on a request's head and body. If it cannot, it ends the upload.
func (c *client) sendRequest(req *request) bool {
	err := c.relay.server.write(req.head())
	if err == nil {
		err = req.copyBody(c.relay.server, c.stream)
	}
	if err == nil {
		return true
	}
	if _, badBody := errors.AsType[*openingError](err); badBody {
		c.record(req.describe(c.badOpening(event.HTTP, err)))
	}
	c.relay.endUpload(err)
	return false
}

// offersHTTP2 reports whether a request offers an upgrade to HTTP/2. That would
// carry later requests out of sight, so every such offer is withdrawn.
func offersHTTP2(header http.Header) bool {
	offer := strings.ToLower(strings.Join(header["Upgrade"], ","))
	return strings.Contains(offer, "h2") || strings.Contains(offer, "http/")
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
