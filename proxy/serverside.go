package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// maxReplyHead bounds a reply's status line and header.
const maxReplyHead = 1 << 20

// serverSide holds an inspected client's connections to its one target. They
// are never shared, so no request can ride on another's check.
type serverSide struct {
	client *inspected
	// storage, if set, takes the place of the client's target.
	storage *storageHost
	// ctx ends with the client, and takes the dials and connections with it.
	ctx            context.Context
	cancel         context.CancelFunc
	sent, received atomic.Uint64

	// The server is offered HTTP/2 only if the client speaks it, and only until it declines.
	offersHTTP2  atomic.Bool
	wide, narrow *http2Pool
	dialledHTTP2 atomic.Bool
	ahead        atomic.Pointer[dialledAhead]
	// askedForCertificate says that the server has asked for a client's, and has not replied since.
	askedForCertificate atomic.Bool
	// outlastsClient says that a filter has given the latest request a context of its own, which alone may end it.
	outlastsClient atomic.Bool

	mu     sync.Mutex
	conns  int            // open or being dialled
	idle   []*http1Server // between two requests
	opened event.Event    // the outcome of the latest dial
	dials  event.Amounts  // not recorded yet
}

func newServerSide(in *inspected) *serverSide {
	s := &serverSide{client: in}
	s.ctx, s.cancel = context.WithCancel(in.proxy.ctx)
	in.proxy.config.Meter.add(s)
	return s
}

// offerHTTP2 is called before the first request, if the client speaks HTTP/2.
func (s *serverSide) offerHTTP2() {
	s.offersHTTP2.Store(true)
	s.wide = newHTTP2Pool(s, wideWindow)
	s.narrow = newHTTP2Pool(s, narrowWindow)
}

// trip is a request that the server has begun to answer.
type trip struct {
	reply *http.Response
	// whole says that all of the reply has arrived.
	whole bool
	// sent is closed when no more of the request will go to the server.
	sent <-chan struct{}
	// end gives up whatever is left of the request and the reply. It is called once.
	end func()
}

// roundTrip sends a request, and calls invite if the server answers 100 Continue.
// Other interim replies are dropped, because no filter would see them.
func (s *serverSide) roundTrip(x *Exchange, invite func()) (*trip, error) {
	r := x.Request
	if r.Body == http.NoBody {
		r.Body = nil
	}
	if r.Body != nil {
		r.Body = recoveringBody{r.Body, s.client.client}
	}
	if !s.offersHTTP2.Load() {
		return s.roundTripHTTP1(nil, r, invite)
	}
	result, err := s.roundTripHTTP2(x, invite)
	if declined, ok := errors.AsType[*http2Declined](err); ok {
		return s.roundTripHTTP1(declined.conn, r, invite)
	}
	return result, err
}

// connect dials the target, and shakes hands in TLS if the client did.
func (s *serverSide) connect(ctx context.Context, protocols ...string) (*serverLink, error) {
	if ahead := s.takeAhead(); ahead != nil {
		return ahead.link, ahead.err
	}
	cost := int64(connectionCost)
	if slices.Contains(protocols, "h2") {
		cost += http2Cost
	}
	link, err := s.dial(ctx, cost)
	target, usesTLS := s.destination()
	if err != nil || !usesTLS {
		return link, err
	}
	host := target.Host
	name := host.Name()
	if name == "" {
		name = host.Addr().String()
	}
	conn := tls.Client(link.tcp, &tls.Config{
		ServerName: name,
		MinVersion: tls.VersionTLS12,
		RootCAs:    s.client.proxy.roots(name),
		NextProtos: protocols,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			s.askedForCertificate.Store(true)
			return new(tls.Certificate), nil
		},
	})
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		link.tcp.Close()
		return nil, err
	}
	link.Conn = conn
	link.protocol = conn.ConnectionState().NegotiatedProtocol
	return link, nil
}

func (s *serverSide) destination() (target ruleset.Target, usesTLS bool) {
	if s.storage != nil {
		return s.storage.target, s.storage.tls
	}
	return s.client.target, s.client.tls
}

func (s *serverSide) dial(ctx context.Context, cost int64) (*serverLink, error) {
	c := s.client
	memory, err := s.admit(cost)
	if err != nil {
		return nil, err
	}
	var conn *serverConn
	var outcome event.Event
	c.recovering(func() {
		if s.storage != nil {
			conn, outcome = c.dialStorage(ctx, *s.storage)
		} else {
			conn, outcome = c.dial(ctx, c.rules().Connect(c.target).Event(event.HTTP, c.target))
		}
	})
	if conn == nil {
		s.release(memory)
		if outcome.Verdict != event.Deny && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, &dialError{outcome}
	}
	s.mu.Lock()
	s.opened = outcome
	s.dials.Add(event.Amounts{Dials: outcome.Dials, DialMicros: outcome.DialMicros})
	s.mu.Unlock()

	tcp := &countedConn{Conn: conn, server: conn, stream: newStream(conn.TCPConn, nil), side: s, memory: memory}
	tcp.stream.pending = conn.early
	tcp.shut = sync.OnceFunc(func() {
		conn.Close()
		s.release(memory)
	})
	tcp.unwatch = context.AfterFunc(s.ctx, tcp.shut)
	return &serverLink{Conn: tcp, tcp: tcp}, nil
}

// admit counts a new connection against the limits. The client's slot covers the first one to its target.
func (s *serverSide) admit(cost int64) (*reservation, error) {
	limits := s.client.proxy.limits
	memory, err := limits.reserveForDial(cost)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.needsSlot() && !limits.admit() {
		memory.release()
		return nil, overloaded(fmt.Sprintf("more than %d open connections", cap(limits.slots)))
	}
	s.conns++
	return memory, nil
}

// release undoes admit.
func (s *serverSide) release(memory *reservation) {
	memory.release()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns--
	if s.needsSlot() {
		s.client.proxy.limits.release()
	}
}

// needsSlot reports whether one more connection would. The lock is held.
func (s *serverSide) needsSlot() bool { return s.conns > 0 || s.storage != nil }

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
	s.client.proxy.config.Meter.remove(s)
	closed := s.account(s.carried())
	if closed.Amounts != (event.Amounts{}) {
		s.client.record(closed)
	}
}

func (s *serverSide) carried() event.Event {
	s.mu.Lock()
	e := s.opened
	s.mu.Unlock()
	e.Amounts = event.Amounts{BytesSent: s.sent.Load(), BytesReceived: s.received.Load()}
	return e
}

// serverLink is a connection to the server that carries HTTP, in TLS or not.
type serverLink struct {
	net.Conn
	tcp      *countedConn
	protocol string // what TLS agreed on
}

// closeWrite ends TLS, if there is any, and then the connection's one direction.
func (l *serverLink) closeWrite() error {
	if secure, ok := l.Conn.(*tls.Conn); ok {
		_ = secure.CloseWrite()
	}
	return l.tcp.server.CloseWrite()
}

// countedConn is a connection to the server whose bytes count towards its serverSide.
type countedConn struct {
	net.Conn
	server *serverConn
	stream *stream
	side   *serverSide
	memory *reservation
	// heard is when the server last sent something.
	heard   atomic.Pointer[time.Time]
	shut    func()
	unwatch func() bool
}

func (c *countedConn) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	c.side.received.Add(uint64(n))
	c.heard.Store(new(time.Now()))
	return n, err
}

func (c *countedConn) Write(p []byte) (int, error) {
	n, err := c.stream.Write(p)
	c.side.sent.Add(uint64(n))
	return n, err
}

func (c *countedConn) Close() error {
	c.unwatch()
	c.shut()
	return nil
}
