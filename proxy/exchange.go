package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// exchange judges one inspected request, passes it through the filters and relays the reply.
func (in *inspected) exchange(w http.ResponseWriter, r *http.Request) {
	x := &Exchange{Target: in.target, TLS: in.tls, Path: r.URL.EscapedPath(), Request: r}
	if strings.HasPrefix(r.RequestURI, "/") {
		x.Path, _, _ = strings.Cut(r.RequestURI, "?")
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	withdrawHTTP2(r.Header)
	e := in.judge(x)
	e.Method, e.Path = r.Method, x.Path
	if e.Verdict == event.Deny {
		in.answer(w, x, in.record(e), 0)
		return
	}
	// A reply that is cut short ends in a panic, which net/http turns into a cut for the client.
	defer func() {
		if e.Amounts = (event.Amounts{Tokens: x.Tokens}); x.Tokens != (event.Tokens{}) {
			in.record(e)
		}
	}()
	recorded := false
	recordAllowed := func() {
		e.Model, recorded = x.Model, true
		e = in.record(in.server.account(e))
	}
	forward := &httputil.ReverseProxy{
		FlushInterval: -1, ErrorLog: discardLog(), BufferPool: bufferPool{},
		Rewrite:   func(p *httputil.ProxyRequest) { x.address(p) },
		Transport: roundTripper(func(out *http.Request) (*http.Response, error) { return in.filter(x, out) }),
		ModifyResponse: func(reply *http.Response) error {
			recordAllowed()
			for _, name := range []string{"Content-Type", "Date"} { // or net/http would make them up
				w.Header()[name] = nil
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, context.Canceled) { // the client left, but the server may have the request
				if !recorded {
					recordAllowed()
				}
				panic(http.ErrAbortHandler)
			}
			e.Model = x.Model
			outcome, status := describeFailure(e, err)
			in.answer(w, x, in.record(outcome), status)
		},
	}
	forward.ServeHTTP(replyWriter{w}, r)
}

// withdrawHTTP2 drops an offer to upgrade to HTTP/2, which would carry later requests out of sight.
func withdrawHTTP2(header http.Header) {
	if offersHTTP2(header) {
		header.Del("Upgrade")
		header.Del("HTTP2-Settings")
	}
}

func offersHTTP2(header http.Header) bool {
	offer := strings.ToLower(strings.Join(header["Upgrade"], ","))
	return strings.Contains(offer, "h2") || strings.Contains(offer, "http/")
}

// judge returns the event that describes the request, allowed or not.
func (in *inspected) judge(x *Exchange) event.Event {
	r := x.Request
	if r.Method == http.MethodConnect || r.Method == "PRI" {
		return in.denial(event.HTTP, event.Protocol, "an inspected host takes no tunnel, and HTTP/2 only over TLS")
	}
	if !strings.HasPrefix(x.Path, "/") || strings.ContainsAny(x.Path, "# ") {
		return in.denial(event.HTTP, event.Malformed, "the request names no valid path")
	}
	if refusal, refused := in.checkHost(r.Host); refused {
		return refusal
	}
	rules := in.rules()
	request := ruleset.Request{Method: r.Method, Path: x.Path, Upgrade: r.Header.Get("Upgrade") != ""}
	decision := rules.Request(in.target, request)
	// Many servers take the method from one of these fields instead.
	for _, name := range []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"} {
		for _, method := range r.Header[name] {
			if request.Method = strings.ToUpper(method); decision.Verdict == event.Allow {
				decision = rules.Request(in.target, request)
			}
		}
	}
	return decision.Event(event.HTTP, in.target)
}

// address aims a request at the target, whatever it claims, and undoes ReverseProxy's tidying.
func (x *Exchange) address(p *httputil.ProxyRequest) {
	u := *p.In.URL
	u.Scheme, u.Host, u.User = "http", x.Target.String(), nil
	if x.TLS {
		u.Scheme = "https"
	}
	if !strings.HasPrefix(x.Path, "//") { // which Opaque would take for a host
		u.Opaque = x.Path
	}
	p.Out.URL, p.Out.Trailer = &u, p.In.Trailer // trailers arrive in the original map
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := p.In.Header[name]; ok {
			p.Out.Header[name] = values
		}
	}
}

// filter sends a request through the filters to the server.
func (in *inspected) filter(x *Exchange, out *http.Request) (*http.Response, error) {
	x.Request = out
	var pass func([]Filter) (*http.Response, error)
	pass = func(filters []Filter) (*http.Response, error) {
		if len(filters) == 0 {
			return in.server.transport.RoundTrip(x.Request)
		}
		return filters[0](x, func() (*http.Response, error) { return pass(filters[1:]) })
	}
	return pass(in.proxy.config.Inspection.Filters)
}

// answer tells the client of a denial or failure, with the usual status if that is 0.
func (in *inspected) answer(w http.ResponseWriter, x *Exchange, e event.Event, status int) {
	status, text := cmp.Or(status, statusOf(e)), in.proxy.explain(e)
	header, body := w.Header(), []byte(text)
	header.Set("Content-Type", "text/plain; charset=utf-8")
	if reword := in.proxy.config.Inspection.Reword; reword != nil {
		if newStatus, json := reword(x, status, text); json != nil {
			status, body = newStatus, json
			header.Set("Content-Type", "application/json")
		}
	}
	if e.Verdict == event.Deny {
		header.Set("X-Should-Retry", "false") // the model providers' SDKs obey it
	}
	if !in.http2 { // the request's body may be unread
		header.Set("Connection", "close")
	}
	header.Set("Postern-Reason", reasonField(e))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
	if e.Verdict == event.Deny && !in.http2 {
		discardUpload(w, x.Request.Body)
	}
}

// discardUpload lets a client finish that reads no reply before it has sent
// everything. It would take a closed connection for a fault, and try again.
func discardUpload(w http.ResponseWriter, body io.Reader) {
	const maxDiscarded = 1 << 30
	control := http.NewResponseController(w)
	if body != nil && control.Flush() == nil && control.SetReadDeadline(time.Now().Add(openingTimeout)) == nil {
		_, _ = io.CopyN(io.Discard, body, maxDiscarded)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type bufferPool struct{}

func (bufferPool) Get() []byte {
	buffer, _ := buffers.Get().(*[bufferSize]byte)
	return buffer[:]
}

func (bufferPool) Put(buffer []byte) { buffers.Put((*[bufferSize]byte)(buffer)) }

// replyWriter mends three habits of ReverseProxy.
type replyWriter struct{ http.ResponseWriter }

func (w replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// WriteHeader drops interim replies, which no filter has seen. net/http sends its own 100 Continue.
func (w replyWriter) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

// FlushError holds back a gRPC reply that is only a header, which must also end the stream.
func (w replyWriter) FlushError() error {
	if w.Header().Get("Grpc-Status") != "" {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack keeps the bytes that a client sent right behind its upgrade.
func (w replyWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
	return upgradedConn{conn, io.MultiReader(early, conn)}, buffered, nil
}

type upgradedConn struct {
	net.Conn
	reader io.Reader
}

func (c upgradedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c upgradedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
