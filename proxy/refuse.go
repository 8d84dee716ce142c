package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// Fatal TLS alerts, as whole records.
var (
	alertAccessDenied  = []byte{21, 3, 3, 0, 2, 2, 49}
	alertInternalError = []byte{21, 3, 3, 0, 2, 2, 80}
)

// refuse records e, a denial or a failure, and tells the client in its own protocol.
func (c *client) refuse(e event.Event) { c.tell(c.record(e)) }

func (c *client) tell(e event.Event) {
	switch {
	case e.Proto == event.HTTP:
		c.sendLast(c.proxy.refusalReply(e))
	case e.Proto == event.TLS && e.Verdict == event.Error:
		c.sendLast(alertInternalError)
	case e.Proto == event.TLS:
		c.sendLast(alertAccessDenied)
	default:
		c.reset()
	}
}

// refuseUnread is refuse for a client whose protocol is not known yet. It
// waits briefly for the first bytes; one that expects a greeting sends none.
func (c *client) refuseUnread(e event.Event) {
	c.limitReads(c.openingPatience())
	c.refuse(c.describeOpening(e))
}

// openingPatience is how long a client that is not allowed has for its first message.
func (c *client) openingPatience() time.Duration {
	patience := 200 * time.Millisecond
	if c.onWebPort() {
		patience = time.Second
	}
	return max(patience, c.proxy.config.LeastPatience)
}

// describeOpening adds to e what the client's first message shows: its
// protocol, and the name that it claims if that is not the target's.
func (c *client) describeOpening(e event.Event) event.Event {
	if c.fill() != nil {
		return e
	}
	if c.pending[0] == recordHandshake {
		e.Proto = event.TLS
		name, err := c.readHello()
		if err == nil && name != "" && name != e.Host {
			e.Detail = cmp.Or(e.Detail, "SNI "+name)
		}
		return e
	}
	req, err := c.readRequest()
	if err != nil {
		return e
	}
	claimed, err := ruleset.ParseTarget(req.Host, 0)
	if err == nil && claimed.Host != c.target.Host {
		e.Detail = cmp.Or(e.Detail, "Host "+claimed.Host.String())
	}
	return req.describe(e)
}

// openingError is a first message that cannot be let through. Its text never
// quotes the message, which may hold what the record must not.
type openingError struct {
	reason event.Reason
	detail string
}

func (e *openingError) Error() string { return e.detail }

func malformed(detail string) error { return &openingError{event.Malformed, detail} }

// badOpening describes the failure to read a hello or a request.
func (c *client) badOpening(proto event.Proto, err error) event.Event {
	if bad, ok := errors.AsType[*openingError](err); ok {
		return c.denial(proto, bad.reason, bad.detail)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return c.denial(proto, event.Limit, fmt.Sprintf("the opening message took over %s", openingTimeout))
	}
	return c.denial(proto, event.Malformed, "the opening message was cut short")
}

func (p *Proxy) refusalReply(e event.Event) []byte {
	return textReply(statusOf(e), "Postern-Reason: "+reasonField(e)+"\r\n", p.explain(e), e.Method)
}

func statusOf(e event.Event) int {
	switch {
	case e.Verdict == event.Error:
		return http.StatusBadGateway
	case e.Reason == event.Malformed:
		return http.StatusBadRequest
	}
	return http.StatusForbidden
}

func reasonField(e event.Event) string { return cmp.Or(string(e.Reason), "upstream") }

func (p *Proxy) explain(e event.Event) string {
	if p.config.Explain == nil {
		return fmt.Sprintf("postern: %s %s\n", e.Verdict, e.Reason)
	}
	return p.config.Explain(e)
}

// textReply returns the whole of a connection's last HTTP/1 reply.
func textReply(status int, extraFields, body, method string) []byte {
	const head = "HTTP/1.1 %d %s\r\n" +
		"Content-Type: text/plain; charset=utf-8\r\n" +
		"X-Content-Type-Options: nosniff\r\n" +
		"Cache-Control: no-store\r\n" +
		"Content-Length: %d\r\n" +
		"Connection: close\r\n" +
		"%s\r\n"
	reply := fmt.Appendf(nil, head, status, http.StatusText(status), len(body), extraFields)
	if method == http.MethodHead {
		return reply
	}
	return append(reply, body...)
}

// sendLast writes a final message and reads on for a moment, because closing
// over unread data would send a reset that could overtake the message.
func (s *stream) sendLast(message []byte) {
	const linger = time.Second
	const maxUnread = 4 << 20
	_ = s.conn.SetDeadline(time.Now().Add(linger))
	if s.write(message) == nil && s.conn.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, s.conn, maxUnread)
	}
}
