package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/ruleset"
)

// requestForwarder sends one client's plain HTTP requests to an upstream proxy.
// That proxy would serve any host, and is told a password. So each request is
// parsed and written anew for the one target, and the proxy's own replies, which
// may quote the request, are withheld.
type requestForwarder struct {
	call
	upstreams *upstreams
	transport *http.Transport
	// hasPassword says that each request carries one.
	hasPassword bool
}

// upstreamError is a failure in words of Postern's own, which may be recorded.
type upstreamError string

func (e upstreamError) Error() string { return string(e) }

// forwardRequests returns a connection that takes what the target itself would take.
func (p *upstreams) forwardRequests(u Upstream, c call) (*serverConn, error) {
	if p.sharesLoopback {
		return nil, errNoBridge
	}
	near, far, err := newBridge()
	if err != nil {
		return nil, err
	}
	f := &requestForwarder{call: c, upstreams: p, transport: p.newTransport(u), hasPassword: u.User != ""}
	go c.recovering(func() { f.serve(far) })
	return &serverConn{TCPConn: near}, nil
}

func (p *upstreams) newTransport(u Upstream) *http.Transport {
	proxyURL := &url.URL{Scheme: "http", Host: u.Address} // reach adds the TLS
	if u.User != "" {
		proxyURL.User = url.UserPassword(u.User, u.Password)
	}
	reach := func(ctx context.Context, _, _ string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := p.reach(ctx, u)
		if err != nil {
			return nil, upstreamError(err.Error())
		}
		return conn, nil
	}
	return &http.Transport{
		Proxy:                  http.ProxyURL(proxyURL),
		DialContext:            reach,
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second, // as long as curl waits
		MaxResponseHeaderBytes: maxHead,
	}
}

// serve returns when conn is closed.
func (f *requestForwarder) serve(conn *net.TCPConn) {
	defer f.transport.CloseIdleConnections()
	defer context.AfterFunc(f.life, func() { conn.Close() })()
	bridged := &detachedConn{Conn: conn, stream: newStream(conn, nil), closed: make(chan struct{})}
	server := &http.Server{
		Handler:                      f,
		ReadHeaderTimeout:            openingTimeout,
		MaxHeaderBytes:               maxHead,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     discardLog(),
	}
	_ = server.Serve(&soleListener{conn: bridged, closed: bridged.closed})
}

func (f *requestForwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer f.reportPanic()
	switch {
	case isForTheProxy(r.Method):
		f.fail(w, r, upstreamError("the upstream proxy is sent no TRACE or CONNECT of the task's"))
		return
	case r.URL.Opaque != "" || r.URL.Path != "" && !strings.HasPrefix(r.URL.Path, "/"):
		f.fail(w, r, upstreamError("the upstream proxy takes only a request with a path"))
		return
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 allows it
	w.Header()["Content-Type"] = nil                     // or net/http would make one up
	forwarder := &httputil.ReverseProxy{
		Director:       f.address,
		Transport:      f.transport,
		ModifyResponse: f.checkReply,
		ErrorHandler:   f.fail,
		FlushInterval:  -1,
		ErrorLog:       discardLog(),
	}
	r.RemoteAddr = "" // so that the bridge is not named in X-Forwarded-For
	forwarder.ServeHTTP(w, r)
}

// isForTheProxy is true for the methods that make a proxy echo a request, or open a tunnel. Squid takes them in any case.
func isForTheProxy(method string) bool {
	return slices.Contains([]string{http.MethodTrace, "TRACK", http.MethodConnect}, strings.ToUpper(method))
}

// reportPanic must be deferred directly. Without it, net/http would drop the panic in silence.
func (f *requestForwarder) reportPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
		f.recovering(func() { panic(cause) })
	}
	panic(http.ErrAbortHandler)
}

// address aims a request at the target. The proxy goes by Host, so no claim of the client's is kept.
func (f *requestForwarder) address(r *http.Request) {
	r.Host = authorityOf(f.target)
	r.URL.Host = r.Host
	r.URL.Scheme = "http"
	r.URL.User = nil
	r.Header.Del("Max-Forwards") // with it, the proxy would answer in the server's place
}

func authorityOf(t ruleset.Target) string { return strings.TrimSuffix(t.String(), ":80") }

func (f *requestForwarder) checkReply(reply *http.Response) error {
	if reply.StatusCode == http.StatusProxyAuthRequired {
		return upstreamError(errCredentials.Error())
	}
	// Squid marks its own replies, and so does a proxy that follows RFC 9209.
	isProxys := reply.Header.Get("X-Squid-Error") != "" || strings.Contains(reply.Header.Get("Proxy-Status"), "error=")
	isError := reply.StatusCode >= http.StatusBadRequest
	switch {
	case !isError && !isProxys:
		f.upstreams.plainPorts.Store(f.target.Port, true)
	case isError && isProxys:
		return upstreamError(fmt.Sprintf("the upstream proxy refused the request, or could not pass it on (%d)", reply.StatusCode))
	case f.hasPassword: // A proxy can be set to send its error page as a redirect, or with status 200.
		return checkErrorPage(reply)
	}
	return nil
}

func (f *requestForwarder) fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // the client is gone
	}
	detail, isOwn := errors.AsType[upstreamError](err)
	if !isOwn {
		detail = "the upstream proxy sent no valid reply"
	}
	w.Header().Set("Connection", "close")
	w.Header().Set("Postern-Reason", "upstream")
	http.Error(w, f.recordFailure(r, string(detail)), http.StatusBadGateway)
}
