package login

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/upstream"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/ruleset"
)

// NewClient returns a client that leaves the machine as the task's connections do: through the same proxy, and with the same roots.
// With a nil dial, it uses this machine's network.
func NewClient(named policy.UpstreamProxy, roots func(server string) *x509.CertPool, dial Dial) *http.Client {
	return &http.Client{Transport: transport{named, roots, dial}, Timeout: patience}
}

// Dial connects to HOST:PORT.
type Dial func(ctx context.Context, address string) (*net.TCPConn, error)

type transport struct {
	named policy.UpstreamProxy
	roots func(server string) *x509.CertPool
	dial  Dial
}

// RoundTrip keeps no connection, since the next request is an hour away.
func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	once := &http.Transport{
		Proxy:             t.proxyFor,
		TLSClientConfig:   &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: t.roots(request.URL.Hostname())},
		DisableKeepAlives: true,
	}
	if t.dial != nil {
		once.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return t.dial(ctx, address) }
	}
	return once.RoundTrip(request)
}

func (t transport) proxyFor(request *http.Request) (*url.URL, error) {
	opening, port := event.TLS, uint16(443)
	if request.URL.Scheme == "http" {
		opening, port = event.HTTP, 80
	}
	u := upstream.Find(t.named, os.Getenv).ByOpening[opening]
	target, err := ruleset.ParseTarget(request.URL.Host, port)
	isExcepted := slices.ContainsFunc(u.Except, func(p ruleset.Pattern) bool { return p.Covers(target) })
	if err != nil || u.Address == "" || isExcepted || target.Host.IsLocalhost() {
		return nil, err
	}
	via := &url.URL{Scheme: "http", Host: u.Address}
	switch {
	case u.SOCKS:
		via.Scheme = "socks5"
	case u.TLS:
		via.Scheme = "https"
	}
	if u.User != "" {
		via.User = url.UserPassword(u.User, u.Password)
	}
	return via, nil
}
