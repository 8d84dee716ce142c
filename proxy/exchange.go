package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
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
	x := &Exchange{Target: in.target, TLS: in.tls, Path: pathAsSent(r), Request: r}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	if offersHTTP2(r.Header) {
		r.Header.Del("Upgrade")
		r.Header.Del("HTTP2-Settings")
	}
	attempt := in.judge(x)
	attempt.Method = r.Method
	attempt.Path = x.Path
	if attempt.Verdict == event.Deny {
		in.answer(w, x, in.record(attempt), 0)
		return
	}

	f := &forwarding{in: in, x: x, w: w, attempt: attempt}
	defer f.finish() // deferred, because a reply that is cut short ends in http.ErrAbortHandler
	forwarder := &httputil.ReverseProxy{
		Rewrite:        x.address,
		Transport:      roundTripper(f.roundTrip),
		ModifyResponse: f.gotReply,
		ErrorHandler:   f.gotNoReply,
		FlushInterval:  -1,
		BufferPool:     bufferPool{},
		ErrorLog:       discardLog(),
	}
	forwarder.ServeHTTP(replyWriter{w}, r)
}

// pathAsSent returns the path still escaped, and without the query.
func pathAsSent(r *http.Request) string {
	if !strings.HasPrefix(r.RequestURI, "/") {
		return r.URL.EscapedPath()
	}
	path, _, _ := strings.Cut(r.RequestURI, "?")
	return path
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
			request.Method = strings.ToUpper(method)
			if decision.Verdict == event.Allow {
				decision = rules.Request(in.target, request)
			}
		}
	}
	return decision.Event(event.HTTP, in.target)
}

// forwarding is an allowed request on its way to the server and back.
type forwarding struct {
	in       *inspected
	x        *Exchange
	w        http.ResponseWriter
	attempt  event.Event
	recorded bool // whether an event has counted the attempt
}

// roundTrip sends the request through the filters to the server.
func (f *forwarding) roundTrip(out *http.Request) (*http.Response, error) {
	f.x.Request = out
	return f.filter(f.in.proxy.config.Inspection.Filters)
}

func (f *forwarding) filter(filters []Filter) (*http.Response, error) {
	if len(filters) == 0 {
		return f.in.server.roundTrip(f.x.Request)
	}
	next := func() (*http.Response, error) { return f.filter(filters[1:]) }
	return filters[0](f.x, next)
}

// gotReply runs when a reply has passed the filters, before the client gets any of it.
func (f *forwarding) gotReply(reply *http.Response) error {
	f.recordAttempt()
	for _, name := range []string{"Content-Type", "Date"} { // or net/http would make them up
		f.w.Header()[name] = nil
	}
	if writer, ok := reply.Body.(io.Writer); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Body = recoveringUpgrade{recoveringBody{reply.Body, f.in.client}, writer}
	}
	return nil
}

// gotNoReply records why, and tells the client if that is still there.
func (f *forwarding) gotNoReply(w http.ResponseWriter, _ *http.Request, err error) {
	if errors.Is(err, context.Canceled) || f.in.panicked.Load() {
		f.recordAttempt() // the client is gone, but the server may have the request
		panic(http.ErrAbortHandler)
	}
	f.attempt.Model = f.x.Model
	attempt := f.attempt
	if f.recorded { // an upgrade failed after its 101, and one audit is enough
		attempt.Reason = ""
	}
	f.recorded = true
	outcome, status := describeFailure(attempt, err)
	f.in.answer(w, f.x, f.in.record(outcome), status)
}

// recordAttempt counts the attempt as it was judged, unless it has been counted.
func (f *forwarding) recordAttempt() {
	if f.recorded {
		return
	}
	f.recorded = true
	f.attempt.Model = f.x.Model
	f.attempt = f.in.record(f.in.server.account(f.attempt))
}

// finish records the tokens that the filters counted.
func (f *forwarding) finish() {
	if f.attempt.Verdict == event.Audit {
		f.recordAttempt() // even if a filter panicked
	}
	if f.x.Tokens != (event.Tokens{}) {
		usage := f.attempt
		usage.Amounts = event.Amounts{Tokens: f.x.Tokens}
		f.in.record(usage)
	}
}

// answer tells the client of a denial or failure, with the usual status if that is 0.
func (in *inspected) answer(w http.ResponseWriter, x *Exchange, e event.Event, status int) {
	status = cmp.Or(status, statusOf(e))
	text := in.proxy.explain(e)
	body := []byte(text)
	header := w.Header()
	header.Set("Content-Type", "text/plain; charset=utf-8")
	if reword := in.proxy.config.Inspection.Reword; reword != nil {
		if newStatus, json := reword(x, status, text); json != nil {
			status = newStatus
			body = json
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
	if e.Verdict != event.Deny {
		return
	}
	if in.http2 {
		discardUpload(w, x.Request.Body, resetDelay)
	} else {
		discardUpload(w, x.Request.Body, openingTimeout)
	}
}

// resetDelay is the longest that a refused HTTP/2 upload may go on before its
// stream is reset. If the reset arrives with the refusal, curl 7.88 drops the refusal.
const resetDelay = 250 * time.Millisecond

// discardUpload lets a client finish that reads no reply before it has sent
// everything. It would take a closed connection for a fault, and try again.
func discardUpload(w http.ResponseWriter, body io.Reader, patience time.Duration) {
	const maxDiscarded = 1 << 30
	control := http.NewResponseController(w)
	if body == nil || control.Flush() != nil {
		return
	}
	if control.SetReadDeadline(time.Now().Add(patience)) == nil {
		_, _ = io.CopyN(io.Discard, body, maxDiscarded)
	}
}
