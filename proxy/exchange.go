package proxy

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// exchange judges one inspected request, and forwards or refuses it. After an
// error the client has no whole reply, and the caller must cut its stream off.
func (in *inspected) exchange(w replier, r *http.Request, body *upload) error {
	x := &Exchange{Target: in.target, TLS: in.tls, Path: pathAsSent(r), Request: r, memory: in.proxy.limits.newReservation()}
	defer x.memory.release()
	defer body.withdrawInvitation()
	if offersHTTP2(r.Header) {
		r.Header.Del("Upgrade")
		r.Header.Del("HTTP2-Settings")
	}
	attempt := in.judgeExchange(x)
	if attempt.Verdict == event.Deny {
		attempt = in.holdExchange(x, attempt)
	}
	f := &forwarding{in: in, x: x, w: w, upload: body, server: in.server, attempt: attempt}

	held := headerCost(r.Header) + 2*int64(len(r.RequestURI))
	if in.http2 && !body.complete() {
		held += uploadWindow
	}
	var wording Refusal
	if attempt.Verdict != event.Deny {
		err := x.memory.add(exchangeCost + held)
		if err == nil {
			return f.forward()
		}
		attempt, wording = describeFailure(attempt, err)
	}
	refusal := in.record(attempt)
	if err := x.memory.addWithin(refusalCost+held, maxInspectionMemory+refusalMemory); err != nil {
		in.reset() // refusals pile up only if their clients do not take them
		return err
	}
	return f.answer(refusal, wording)
}

// pathAsSent returns the path still escaped, and without the query.
func pathAsSent(r *http.Request) string {
	if !strings.HasPrefix(r.RequestURI, "/") {
		return r.URL.EscapedPath()
	}
	path, _, _ := strings.Cut(r.RequestURI, "?")
	return path
}

// judgeExchange returns the event that describes the request, allowed or not.
func (in *inspected) judgeExchange(x *Exchange) event.Event {
	attempt := in.judge(x)
	attempt.Method = x.Request.Method
	attempt.Path = x.Path
	return attempt
}

// judge is judgeExchange without the method and the path.
func (in *inspected) judge(x *Exchange) event.Event {
	r := x.Request
	if r.Method == http.MethodConnect || r.Method == "PRI" {
		return in.denial(event.HTTP, event.Protocol, "an inspected host takes no tunnel, and HTTP/2 only over TLS")
	}
	if !httpguts.ValidHeaderFieldName(r.Method) { // a method is a token too
		return in.denial(event.HTTP, event.Malformed, "the request names no valid method")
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

// answer tells the client of a denial or failure. What is set in wording replaces the usual status and body.
func (f *forwarding) answer(e event.Event, wording Refusal) error {
	status := cmp.Or(wording.Status, statusOf(e))
	header := http.Header{}
	if e.Verdict == event.Deny && status != http.StatusServiceUnavailable {
		header.Set("X-Should-Retry", "false") // the model providers' SDKs obey it
	}
	text := f.in.proxy.explain(e)
	body := []byte(text)
	header.Set("Content-Type", "text/plain; charset=utf-8")
	if wording.Body != "" {
		body = []byte(wording.Body)
		header.Set("Content-Type", wording.ContentType)
	} else if reword := f.in.proxy.config.Inspection.Reword; reword != nil {
		if newStatus, json := reword(f.x, status, text); json != nil {
			status = newStatus
			body = json
			header.Set("Content-Type", "application/json")
		}
	}
	header.Set("Postern-Reason", reasonField(e))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	reply := &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), Close: true}

	f.upload.withdrawInvitation()
	err := f.w.send(reply, true)
	if err == nil && !f.upload.complete() {
		f.w.discardUpload()
	}
	return err
}
