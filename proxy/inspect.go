package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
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

const notSetUp = "the rule needs inspection, which is not set up"

// discardLog keeps net/http's messages, which quote both peers, off the terminal.
func discardLog() *log.Logger { return log.New(io.Discard, "", 0) }

// inspected is a connection whose requests net/http serves, one exchange each.
type inspected struct {
	*client
	tls, http2 bool
	server     *serverSide
	// unparsed is set from a request's first byte until net/http hands it over.
	// overLimit says whether its head took too long, or too many bytes.
	unparsed, overLimit atomic.Bool

	mu        sync.Mutex
	ended     bool // no exchange may begin any more
	exchanges sync.WaitGroup
}

// serveInspected takes HTTP, in TLS or not, on any port, and nothing else.
func (c *client) serveInspected(decision ruleset.Decision) {
	if c.proxy.config.Inspection.Certificate == nil {
		c.refuseUnread(c.denial(event.TCP, event.Protocol, notSetUp))
		return
	}
	if c.target.Port != 80 && c.target.Port != 443 {
		c.readDeadline(time.Now().Add(openingTimeout))
	}
	err := c.fill()
	c.readDeadline(time.Time{})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.refuse(c.denial(event.TCP, event.Protocol, "an inspected host takes only HTTP, and the client sent nothing"))
	case err != nil:
	case c.target.Port == 443 || c.target.Port != 80 && c.opensWithTLS():
		if c.admitHello() {
			c.openTLS(decision)
		}
	default:
		if req := (&httpRelay{client: c}).nextRequest(); req != nil {
			c.inspectPlain(req, true)
		}
	}
}

// inspectPlain serves a request whose head has been read, and with keepAlive those that follow.
func (c *client) inspectPlain(first *request, keepAlive bool) {
	c.pending = slices.Concat(first.head(), c.pending)
	conn := c.detach()
	(&inspected{client: c}).serve(conn, conn, keepAlive)
}

// openTLS answers the pending hello in the server's place.
func (c *client) openTLS(decision ruleset.Decision) {
	failure := decision.Event(event.TLS, c.target)
	failure.Verdict, failure.Reason = event.Error, ""
	certificate, err := c.proxy.config.Inspection.Certificate(c.target.Host)
	if err != nil {
		failure.Detail = err.Error()
		c.refuse(failure)
		return
	}
	raw, shown := c.detach(), false
	conn := tls.Server(raw, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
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
		(&inspected{client: c, tls: true, http2: conn.ConnectionState().NegotiatedProtocol == "h2"}).serve(conn, raw, true)
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.record(c.badOpening(event.TLS, err))
	case !shown:
		c.record(c.denial(event.TLS, event.Protocol, "an inspected host takes only HTTP, over TLS 1.2 or later"))
	default: // some clients send an alert, and others just hang up
		failure.Detail = "the client rejected the run's certificate authority, or hung up on seeing it; have it trust $SSL_CERT_FILE"
		c.record(failure)
	}
}

// serve returns when the connection is closed and every exchange is recorded.
func (in *inspected) serve(conn net.Conn, raw *detachedConn, keepAlive bool) {
	in.server = newServerSide(in)
	server := &http.Server{
		Handler: in, ReadHeaderTimeout: openingTimeout, MaxHeaderBytes: maxHead, DisableGeneralOptionsHandler: true, ErrorLog: discardLog(),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateActive && !in.http2 {
				in.unparsed.Store(true)
				in.overLimit.Store(raw.timedOut.Load() || raw.received.Load() > maxHead)
			}
			raw.timedOut.Store(false)
			raw.received.Store(0)
		},
	}
	var limiter *headerLimiter
	if in.http2 {
		limiter = limitHeaders(conn)
		// net/http takes HTTP/2 from a wrapped connection only as unencrypted.
		conn, server.Protocols, server.HTTP2 = limiter, new(http.Protocols), &http.HTTP2Config{CountError: limiter.countError}
		server.Protocols.SetUnencryptedHTTP2(true)
	}
	server.SetKeepAlivesEnabled(keepAlive)
	_ = server.Serve(&soleListener{conn: conn, addr: conn.LocalAddr(), closed: raw.closed})
	in.mu.Lock()
	in.ended = true
	in.mu.Unlock()
	in.exchanges.Wait()
	in.server.close()
	if in.http2 {
		in.unparsed.Store(limiter.invalid.Load())
		in.overLimit.Store(limiter.overLimit.Load())
	}
	switch {
	case !in.unparsed.Load():
	case in.overLimit.Load():
		in.record(in.denial(event.HTTP, event.Limit, fmt.Sprintf("the request's header is over %d KiB, or took over %s", maxHead>>10, openingTimeout)))
	default:
		in.record(in.denial(event.HTTP, event.Protocol, "an inspected host takes only valid HTTP"))
	}
}

func (in *inspected) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in.unparsed.Store(false)
	in.mu.Lock()
	if in.ended {
		in.mu.Unlock()
		return
	}
	in.exchanges.Add(1)
	in.mu.Unlock()
	defer in.exchanges.Done()
	in.exchange(w, r)
}

// detachedConn is a client's connection as net/http and crypto/tls want it.
type detachedConn struct {
	net.Conn
	stream    *stream
	closeOnce sync.Once
	closed    chan struct{}
	// net/http does not say why it gave up on a request; these show it.
	received atomic.Int64
	timedOut atomic.Bool
}

func (c *client) detach() *detachedConn {
	return &detachedConn{Conn: c.conn, stream: c.stream, closed: make(chan struct{})}
}

func (d *detachedConn) Read(p []byte) (n int, err error) {
	if len(d.stream.pending) == 0 {
		n, err = d.Conn.Read(p)
	} else {
		n = copy(p, d.stream.pending)
		d.stream.consume(n)
	}
	d.received.Add(int64(n))
	d.timedOut.Store(errors.Is(err, os.ErrDeadlineExceeded))
	return n, err
}

func (d *detachedConn) CloseWrite() error { return d.stream.conn.CloseWrite() }

func (d *detachedConn) Close() error {
	defer d.closeOnce.Do(func() { close(d.closed) })
	return d.Conn.Close()
}

// soleListener yields one connection, and ends when that is closed.
type soleListener struct {
	conn   net.Conn
	addr   net.Addr
	closed <-chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *soleListener) Close() error   { return nil }
func (l *soleListener) Addr() net.Addr { return l.addr }
