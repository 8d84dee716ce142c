package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

const (
	inspectionNotSetUp = "the rule needs inspection, which is not set up"
	authorityRejected  = "the client rejected the run's certificate authority, or hung up on seeing it; " +
		"have it trust $SSL_CERT_FILE"
)

// inspected is a connection whose requests net/http serves, one exchange each.
type inspected struct {
	*client
	tls, http2 bool
	server     *serverSide
	// invalid and overLimit say why net/http gave up on a request. In HTTP/1,
	// invalid is set from a request's first byte until net/http hands it over.
	invalid, overLimit atomic.Bool

	mu        sync.Mutex
	ended     bool // no exchange may begin any more
	exchanges sync.WaitGroup
}

// serveInspected takes HTTP, in TLS or not, on any port, and nothing else.
func (c *client) serveInspected(decision ruleset.Decision) {
	if c.proxy.config.Inspection.Certificate == nil {
		c.refuseUnread(c.denial(event.TCP, event.Protocol, inspectionNotSetUp))
		return
	}
	if !c.onWebPort() { // the client may be waiting for a greeting
		c.limitReads(openingTimeout)
	}
	err := c.fill()
	c.unlimitReads()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.refuse(c.denial(event.TCP, event.Protocol, "an inspected host takes only HTTP, and the client sent nothing"))
	}
	if err != nil {
		return
	}
	if c.mustSpeakTLS() {
		if c.admitHello() {
			c.inspectTLS(decision.Event(event.TLS, c.target))
		}
	} else if req := c.nextRequest(); req != nil {
		c.inspectPlain(req)
	}
}

// mustSpeakTLS goes by the port, or else by the client's first bytes.
func (c *client) mustSpeakTLS() bool {
	if c.onWebPort() {
		return c.target.Port == httpsPort
	}
	return c.opensWithTLS()
}

// inspectPlain serves a request whose head has been read, and those that follow.
func (c *client) inspectPlain(first *request) {
	c.pending = slices.Concat(first.head(), c.pending)
	conn := c.detach()
	in := &inspected{client: c}
	in.serve(conn, conn)
}

// inspectTLS answers the pending hello in the server's place, and serves the requests inside.
func (c *client) inspectTLS(attempt event.Event) {
	certificate, err := c.proxy.config.Inspection.Certificate(c.target.Host)
	if err != nil {
		c.refuse(failure(attempt, err.Error()))
		return
	}
	raw := c.detach()
	shown := false
	conn := tls.Server(raw, &tls.Config{
		MinVersion:             tls.VersionTLS12,
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			shown = true
			return certificate, nil
		},
	})
	_ = raw.SetDeadline(time.Now().Add(openingTimeout))
	err = conn.Handshake()
	_ = raw.SetDeadline(time.Time{})
	switch {
	case err == nil:
		in := &inspected{client: c, tls: true, http2: conn.ConnectionState().NegotiatedProtocol == "h2"}
		in.serve(conn, raw)
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.record(c.badOpening(event.TLS, err))
	case !shown:
		c.record(c.denial(event.TLS, event.Protocol, "an inspected host takes only HTTP, over TLS 1.2 or later"))
	default: // some clients send an alert, and others just hang up
		c.record(failure(attempt, authorityRejected))
	}
}

// serve returns when the connection is closed and every exchange is recorded.
// conn carries the HTTP, and raw is what lies under its TLS, if it has any.
func (in *inspected) serve(conn net.Conn, raw *detachedConn) {
	in.server = newServerSide(in.client, in.http2)
	server := &http.Server{
		Handler:                      in,
		ReadHeaderTimeout:            openingTimeout,
		MaxHeaderBytes:               maxHead,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(serverLog{in.client}, "", 0),
	}
	// At the explicit proxy, the next request might be for another host.
	server.SetKeepAlivesEnabled(!in.explicit)
	if in.http2 {
		in.serveHTTP2(server, conn, raw)
	} else {
		in.serveHTTP1(server, conn, raw)
	}
	in.server.close()
	in.recordBadRequest()
}

func (in *inspected) serveHTTP1(server *http.Server, conn net.Conn, raw *detachedConn) {
	// The state turns active when net/http has read a head, or has given up on one.
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateActive {
			in.invalid.Store(true)
			in.overLimit.Store(raw.timedOut.Load() || raw.received.Load() > maxHead)
		}
		raw.timedOut.Store(false)
		raw.received.Store(0)
	}
	in.run(server, conn, raw)
}

func (in *inspected) serveHTTP2(server *http.Server, conn net.Conn, raw *detachedConn) {
	limiter := limitHeaders(conn)
	server.HTTP2 = &http.HTTP2Config{CountError: limiter.countError}
	// net/http takes HTTP/2 from a wrapped connection only as unencrypted.
	server.Protocols = new(http.Protocols)
	server.Protocols.SetUnencryptedHTTP2(true)
	in.run(server, recoveringConn{limiter, in.client}, raw)
	in.invalid.Store(limiter.invalid.Load())
	in.overLimit.Store(limiter.overLimit.Load())
}

// run serves conn until it is closed and its exchanges have ended.
func (in *inspected) run(server *http.Server, conn net.Conn, raw *detachedConn) {
	_ = server.Serve(&soleListener{conn: conn, addr: conn.LocalAddr(), closed: raw.closed})
	in.mu.Lock()
	in.ended = true
	in.mu.Unlock()
	in.exchanges.Wait()
}

// recordBadRequest records a request that net/http refused by itself.
func (in *inspected) recordBadRequest() {
	if !in.invalid.Load() || in.panicked.Load() {
		return
	}
	if in.overLimit.Load() {
		detail := fmt.Sprintf("the request's header is over %d KiB, or took over %s", maxHead>>10, openingTimeout)
		in.record(in.denial(event.HTTP, event.Limit, detail))
		return
	}
	in.record(in.denial(event.HTTP, event.Protocol, "an inspected host takes only valid HTTP"))
}

func (in *inspected) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in.invalid.Store(false)
	if !in.beginExchange() {
		return
	}
	defer in.exchanges.Done()
	defer in.abortHandlerOnPanic()
	in.exchange(w, r)
}

func (in *inspected) beginExchange() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ended {
		return false
	}
	in.exchanges.Add(1)
	return true
}
