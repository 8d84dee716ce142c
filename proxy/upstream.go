package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// Upstream is an HTTP proxy that allowed connections are tunnelled through with
// CONNECT. If it refuses that for plain HTTP, it is sent each request instead.
// Its own error replies do not reach the task.
type Upstream struct {
	Address        string // HOST:PORT
	User, Password string
	// Except lists what is dialled directly, on every port unless one is named.
	Except []ruleset.Pattern
	// TLS is set for a proxy that is itself reached over TLS.
	TLS bool
	// SOCKS is set for a proxy that speaks SOCKS 5 in the place of HTTP. With TLS set too, every connection fails.
	SOCKS bool
}

// carries reports whether connections to t go through the upstream proxy.
func (u Upstream) carries(t ruleset.Target) bool {
	if u.Address == "" || t.Host.Name() == ruleset.HostName {
		return false
	}
	return !slices.ContainsFunc(u.Except, func(p ruleset.Pattern) bool { return p.Covers(t) })
}

// upstreams makes the connections that go through an upstream proxy. Its errors
// wrap no error of the network's, so that they are recorded as the proxy's and not the server's.
type upstreams struct {
	// byOpening holds the proxy for each thing that a client may open with.
	byOpening map[event.Proto]Upstream
	roots     func(server string) *x509.CertPool
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
	// sharesLoopback rules out a bridge.
	sharesLoopback bool
	// plainPorts holds the ports on which the proxy has refused CONNECT and then served a request.
	plainPorts sync.Map
}

// mayCarry reports whether a connection to t goes through a proxy for some opening.
func (p *upstreams) mayCarry(t ruleset.Target) bool {
	for _, u := range p.byOpening {
		if u.carries(t) {
			return true
		}
	}
	return false
}

// Ways in which a proxy that can be reached declines a tunnel.
var (
	errTunnelRefused = errors.New("the upstream proxy refused CONNECT to this host and port")
	errBadReply      = errors.New("the upstream proxy gave no valid answer to CONNECT")
	errCredentials   = errors.New("the upstream proxy wants other credentials (407)")
	errSilent        = errors.New("the upstream proxy did not answer in time")
)

// connect prefers a tunnel even for plain HTTP, since that keeps the client's bytes as they are.
func (p *upstreams) connect(ctx context.Context, c call) (*serverConn, error) {
	u := p.byOpening[c.opening]
	if u.SOCKS {
		return p.tunnelBySOCKS(ctx, u, c.target)
	}
	isPlain := c.opening == event.HTTP
	if _, known := p.plainPorts.Load(c.target.Port); isPlain && known {
		return p.forwardRequests(u, c)
	}
	conn, err := p.tunnel(ctx, u, c)
	declined := errors.Is(err, errTunnelRefused) || errors.Is(err, errBadReply)
	if isPlain && declined {
		return p.forwardRequests(u, c)
	}
	return conn, err
}

// reach connects to the proxy itself.
func (p *upstreams) reach(ctx context.Context, u Upstream) (net.Conn, error) {
	if u.TLS && p.sharesLoopback {
		return nil, errNoBridge
	}
	conn, err := p.dial(ctx, "tcp", u.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the upstream proxy %s", u.Address)
	}
	if !u.TLS {
		return conn, nil
	}
	name, _, _ := net.SplitHostPort(u.Address) // it has just been dialled
	secure := tls.Client(conn, &tls.Config{MinVersion: tls.VersionTLS12, ServerName: name, RootCAs: p.roots(name)})
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, fmt.Errorf("TLS to the upstream proxy %s failed: %s", u.Address, describeServerError(err))
	}
	return secure, nil
}

func (p *upstreams) tunnel(ctx context.Context, u Upstream, c call) (*serverConn, error) {
	conn, err := p.reach(ctx, u)
	if err != nil {
		return nil, err
	}
	tcp, isBare := conn.(*net.TCPConn)
	if !isBare {
		tcp, err = bridgeTLS(conn.(*tls.Conn), c)
	}
	if err != nil {
		return nil, err
	}
	s := newStream(tcp, nil)
	stop := context.AfterFunc(ctx, s.close)
	err = u.handshake(s, c.target)
	if !stop() {
		err = errSilent
	}
	if err != nil {
		s.reset()
		return nil, err
	}
	return &serverConn{TCPConn: tcp, early: s.pending}, nil
}

func (u Upstream) handshake(s *stream, t ruleset.Target) error {
	req := request{line: "CONNECT " + t.String() + " HTTP/1.1", fields: []string{"Host: " + t.String()}}
	if u.User != "" {
		credentials := base64.StdEncoding.EncodeToString([]byte(u.User + ":" + u.Password))
		req.fields = append(req.fields, "Proxy-Authorization: Basic "+credentials)
	}
	if s.write(req.head()) != nil {
		return errBadReply
	}
	budget := maxHead // for the interim replies and the final one together
	for {
		status, err := s.readStatus(&budget)
		interim := status/100 == 1 && status != http.StatusSwitchingProtocols
		switch {
		case err != nil:
			return errBadReply
		case status == http.StatusProxyAuthRequired:
			return errCredentials
		case status/100 != 2 && !interim:
			return fmt.Errorf("%w (%d)", errTunnelRefused, status)
		}
		if _, err := s.readFields(&budget); err != nil {
			return errBadReply
		}
		if !interim {
			return nil
		}
	}
}

// readStatus consumes the first line of a reply.
func (s *stream) readStatus(budget *int) (int, error) {
	line, err := s.readLine(budget)
	words := strings.Fields(line)
	if err != nil || len(words) < 2 || !strings.HasPrefix(words[0], "HTTP/1.") {
		return 0, errBadReply
	}
	return strconv.Atoi(words[1])
}
