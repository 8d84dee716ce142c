package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/event"
)

// maxServerConns bounds what one HTTP/2 client can open to an HTTP/1 server.
const maxServerConns = 100

// serverSide holds an inspected client's connections to its one target. They
// are never shared, so no request can ride on another's check.
type serverSide struct {
	client    *client
	transport *http.Transport
	// ctx ends with the client, and takes the dials and connections with it.
	ctx            context.Context
	cancel         context.CancelFunc
	sent, received atomic.Uint64

	mu     sync.Mutex
	opened event.Event   // the outcome of the latest dial
	dials  event.Amounts // not recorded yet
}

func newServerSide(in *inspected) *serverSide {
	s := &serverSide{client: in.client}
	s.ctx, s.cancel = context.WithCancel(in.proxy.ctx)
	s.transport = &http.Transport{
		DialContext: s.dial, ForceAttemptHTTP2: in.http2, DisableCompression: true,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: dialTimeout,
		ExpectContinueTimeout: 2 * time.Second, // so the server, not the proxy, invites an upload
		MaxConnsPerHost:       maxServerConns, MaxIdleConnsPerHost: maxServerConns, MaxResponseHeaderBytes: 1 << 20,
	}
	return s
}

// dialError is the dialer's refusal or failure.
type dialError struct{ outcome event.Event }

func (e *dialError) Error() string { return e.outcome.Detail }

func (s *serverSide) dial(context.Context, string, string) (net.Conn, error) {
	c, rules := s.client, s.client.rules()
	conn, outcome := c.proxy.dialer.dial(s.ctx, rules, c.target, rules.Connect(c.target).Event(event.HTTP, c.target))
	if conn == nil {
		return nil, &dialError{outcome}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = outcome
	s.dials.Add(event.Amounts{Dials: outcome.Dials, DialMicros: outcome.DialMicros})
	return &countedConn{Conn: conn, server: conn, side: s, unwatch: context.AfterFunc(s.ctx, func() { conn.Close() })}, nil
}

// account adds the server's address to e, and the dials that no event has yet.
func (s *serverSide) account(e event.Event) event.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened.IP != (netip.Addr{}) {
		e.IP = s.opened.IP
	}
	e.Add(s.dials)
	s.dials = event.Amounts{}
	return e
}

// close ends the connections and records their bytes.
func (s *serverSide) close() {
	s.cancel()
	s.mu.Lock()
	closed := s.opened
	s.mu.Unlock()
	closed.Amounts = event.Amounts{BytesSent: s.sent.Load(), BytesReceived: s.received.Load()}
	if closed = s.account(closed); closed.Amounts != (event.Amounts{}) {
		s.client.record(closed)
	}
}

type countedConn struct {
	net.Conn
	server  *serverConn
	side    *serverSide
	unwatch func() bool
}

func (c *countedConn) Read(p []byte) (n int, err error) {
	if n = copy(p, c.server.early); n > 0 {
		c.server.early = c.server.early[n:]
	} else {
		n, err = c.Conn.Read(p)
	}
	c.side.received.Add(uint64(n))
	return n, err
}

func (c *countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.side.sent.Add(uint64(n))
	return n, err
}

func (c *countedConn) CloseWrite() error { return c.server.CloseWrite() }

func (c *countedConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}

// describeFailure says why the allowed request e got no reply, and with which
// status if not the usual one. The words are its own, because net/http's errors quote the server.
func describeFailure(e event.Event, err error) (event.Event, int) {
	e.Amounts = event.Amounts{Count: 1}
	if dial, ok := errors.AsType[*dialError](err); ok {
		dial := dial.outcome
		dial.Method, dial.Path, dial.Model = e.Method, e.Path, e.Model
		return dial, 0
	}
	e.Verdict, e.Reason, e.Detail = event.Error, "", "the server sent no valid reply"
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		if e.Reason, e.Detail = refusal.Reason, refusal.Detail; e.Reason != "" {
			e.Verdict = event.Deny
		}
		return e, refusal.Status
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		e.Detail = "the server's certificate is from an authority that this host does not trust"
	} else if _, ok := errors.AsType[x509.HostnameError](err); ok {
		e.Detail = "the server's certificate is for another name"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		e.Detail = "the server's certificate has expired or is not valid"
	}
	return e, 0
}
