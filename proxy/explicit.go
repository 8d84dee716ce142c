package proxy

import (
	"net/http"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// serveExplicit serves ruleset.ProxyName: the explicit proxy, and the list of denials.
func (c *client) serveExplicit() {
	if c.target.Port != ruleset.ProxyPort && c.target.Port != httpPort {
		c.refuseUnread(c.denial(event.TCP, event.Port, "the explicit proxy is on port 3128"))
		return
	}
	req := c.nextRequest()
	if req == nil {
		return
	}
	switch {
	case req.Method == http.MethodConnect:
		c.tunnel(req)
	case asksForDenials(req) && c.proxy.config.Denials != nil:
		c.sendLast(textReply(http.StatusOK, "", c.proxy.config.Denials(), req.Method))
	default:
		c.explicit = true
		c.serveHTTP(req)
	}
}

func asksForDenials(req *request) bool {
	return req.URL.Path == "/denials" && (req.URL.Host == "" || req.URL.Host == ruleset.ProxyName)
}

// tunnel serves a CONNECT. It keeps to c's stream, so that bytes sent right
// behind the request are not lost.
func (c *client) tunnel(req *request) {
	target, err := ruleset.ParseTarget(req.URL.Host, httpsPort)
	if err != nil {
		c.refuse(req.describe(c.denial(event.HTTP, event.Malformed, "CONNECT names no valid host")))
		return
	}
	c.target = target
	judge := func() event.Event { return req.describe(c.rules().Connect(target).Event(event.HTTP, target)) }
	attempt := judge()
	if attempt.Verdict == event.Deny && c.mayAsk() && c.hold(attempt, &attempt) {
		attempt = judge()
	}
	if attempt.Verdict == event.Deny {
		c.refuse(attempt)
		return
	}
	c.oweAudit(attempt)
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
	defaultPort := uint16(httpPort)
	if req.URL.Scheme == "https" {
		defaultPort = httpsPort
	}
	target, err := ruleset.ParseTarget(req.URL.Host, defaultPort)
	if err != nil {
		return malformed("the URL names no valid host")
	}
	c.target = target
	if !req.isPlainHTTPTo(target) && c.rules().Connect(target).Allowed() { // a refusal by the rules says more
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

// isPlainHTTPTo reports whether the explicit proxy can relay the request to target without TLS.
func (r *request) isPlainHTTPTo(target ruleset.Target) bool {
	return r.URL.Scheme == "http" && target.Port != httpsPort
}
