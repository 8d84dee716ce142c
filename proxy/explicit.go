package proxy

import (
	"bufio"
	"net"
	"net/http"
	"strings"

	"github.com/elazarl/goproxy"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// serveExplicit serves ruleset.ProxyName: the explicit proxy, and the list of denials.
func (c *client) serveExplicit() {
	if c.target.Port != ruleset.ProxyPort && c.target.Port != 80 {
		c.refuseUnread(c.denial(event.TCP, event.Port, "the explicit proxy is on port 3128"))
		return
	}
	req := (&httpRelay{client: c}).nextRequest()
	switch {
	case req == nil:
	case req.Method == http.MethodConnect:
		c.serveConnect(req)
	case req.URL.Path == "/denials" && (req.URL.Host == "" || req.URL.Host == ruleset.ProxyName) && c.proxy.config.Denials != nil:
		c.sendLast(textReply(http.StatusOK, "", c.proxy.config.Denials(), req.Method))
	default:
		c.serveHTTP(req)
	}
}

// serveConnect has goproxy route a CONNECT into the pipeline. The server is
// built bare, because NewProxyHttpServer reads proxy variables, and its one
// handler always hijacks, because goproxy dials whatever no handler decides.
func (c *client) serveConnect(req *request) {
	front := &goproxy.ProxyHttpServer{Logger: discardLog()}
	front.OnRequest().HandleConnectFunc(func(authority string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		tunnel := func(*http.Request, net.Conn, *goproxy.ProxyCtx) { c.tunnel(req, authority) }
		return &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: tunnel}, authority
	})
	front.ServeHTTP(hijackOnly{conn: c.conn}, req.Request)
}

// tunnel keeps to c's stream, so bytes sent right behind the CONNECT are not lost.
func (c *client) tunnel(req *request, authority string) {
	target, err := ruleset.ParseTarget(authority, 443)
	if err != nil {
		c.refuse(req.describe(c.denial(event.HTTP, event.Malformed, "CONNECT names no valid host")))
		return
	}
	c.target = target
	if decision := c.rules().Connect(target); !decision.Allowed() {
		c.refuse(req.describe(decision.Event(event.HTTP, target)))
		return
	}
	if c.write([]byte("HTTP/1.1 200 Connection established\r\n\r\n")) == nil {
		c.serve()
	}
}

// retarget takes c.target from a proxy request, and turns that into the
// request that the server expects.
func (c *client) retarget(req *request) error {
	if req.URL.Host == "" {
		return malformed("a request to the explicit proxy needs a full URL")
	}
	defaultPort := uint16(80)
	if req.URL.Scheme == "https" {
		defaultPort = 443
	}
	target, err := ruleset.ParseTarget(req.URL.Host, defaultPort)
	if err != nil {
		return malformed("the URL names no valid host")
	}
	c.target = target
	if c.rules().Connect(target).Allowed() && (req.URL.Scheme != "http" || target.Port == 443) {
		return &openingError{event.Protocol, "only http URLs are relayed; use CONNECT for TLS"}
	}
	_, afterScheme, _ := strings.Cut(req.RequestURI, "://")
	origin := "/"
	if start := strings.IndexAny(afterScheme, "/?"); start >= 0 {
		origin += strings.TrimPrefix(afterScheme[start:], "/")
	}
	req.line = req.Method + " " + origin + " " + req.Proto
	req.remove("Proxy-Connection", "Proxy-Authorization")
	if _, ok := req.field("Host"); !ok {
		req.fields = append(req.fields, "Host: "+req.URL.Host)
	}
	return nil
}

// hijackOnly is the http.ResponseWriter of a request that is sure to be hijacked.
type hijackOnly struct {
	http.ResponseWriter
	conn net.Conn
}

func (h hijackOnly) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	const unused = 16
	return h.conn, bufio.NewReadWriter(bufio.NewReaderSize(h.conn, unused), bufio.NewWriterSize(h.conn, unused)), nil
}
