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

// newServerSide offers the server HTTP/2 only if the client speaks it.
func newServerSide(c *client, http2 bool) *serverSide {
	s := &serverSide{client: c}
	s.ctx, s.cancel = context.WithCancel(c.proxy.ctx)
	s.transport = &http.Transport{
		DialContext:            s.recoveringDial,
		ForceAttemptHTTP2:      http2,
		DisableCompression:     true,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: c.proxy.serverRoots},
		TLSHandshakeTimeout:    dialTimeout,
		ExpectContinueTimeout:  2 * time.Second, // so the server, not the proxy, invites an upload
		MaxConnsPerHost:        maxServerConns,
		MaxIdleConnsPerHost:    maxServerConns,
		MaxResponseHeaderBytes: 1 << 20,
	}
	return s
}

// roundTrip sends a request that has passed the filters.
func (s *serverSide) roundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = recoveringBody{r.Body, s.client}
	}
	return s.transport.RoundTrip(r)
}

// dialError is the dialer's refusal or failure.
type dialError struct{ outcome event.Event }

func (e *dialError) Error() string { return e.outcome.Detail }

// recoveringDial runs in a goroutine of the transport's. It goes to the client's
// target, whatever address the transport asks for.
func (s *serverSide) recoveringDial(context.Context, string, string) (conn net.Conn, err error) {
	if !s.client.recovering(func() { conn, err = s.dial() }) {
		return nil, errPanicked
	}
	return conn, err
}

func (s *serverSide) dial() (net.Conn, error) {
	c := s.client
	rules := c.rules()
	attempt := rules.Connect(c.target).Event(event.HTTP, c.target)
	conn, outcome := c.proxy.dialer.dial(s.ctx, rules, c.target, attempt, c.recovering)
	if conn == nil {
		return nil, &dialError{outcome}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = outcome
	s.dials.Add(event.Amounts{Dials: outcome.Dials, DialMicros: outcome.DialMicros})
	unwatch := context.AfterFunc(s.ctx, func() { conn.Close() })
	return &countedConn{Conn: conn, server: conn, side: s, unwatch: unwatch}, nil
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
	closed = s.account(closed)
	if closed.Amounts != (event.Amounts{}) {
		s.client.record(closed)
	}
}

// countedConn is a connection to the server whose bytes count towards its serverSide.
type countedConn struct {
	net.Conn
	server  *serverConn
	side    *serverSide
	unwatch func() bool
}

func (c *countedConn) Read(p []byte) (n int, err error) {
	if len(c.server.early) > 0 {
		n = copy(p, c.server.early)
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

// describeFailure says why an allowed request got no reply, and with which
// status the client is told if that is not the usual one.
func describeFailure(attempt event.Event, err error) (outcome event.Event, status int) {
	attempt.Amounts = event.Amounts{Count: 1}
	if dial, ok := errors.AsType[*dialError](err); ok {
		outcome = dial.outcome
		outcome.Method = attempt.Method
		outcome.Path = attempt.Path
		outcome.Model = attempt.Model
		if outcome.Verdict == event.Error && attempt.Verdict == event.Audit {
			// The dial knows only of the host, but the method or path may be what was audited.
			outcome.Reason = attempt.Reason
			outcome.Rule = attempt.Rule
		}
		return outcome, 0
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		outcome = failure(attempt, refusal.Detail)
		if refusal.Reason != "" {
			outcome.Verdict = event.Deny
			outcome.Reason = refusal.Reason
		}
		return outcome, refusal.Status
	}
	return failure(attempt, describeServerError(err)), 0
}

// describeServerError uses words of its own, because net/http's errors quote the server.
func describeServerError(err error) string {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "the server's certificate is from an authority that this host does not trust"
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "the server's certificate is for another name"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the server's certificate has expired or is not valid"
	}
	return "the server sent no valid reply"
}
