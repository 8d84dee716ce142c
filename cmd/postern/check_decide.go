//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/inspect"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// question is what check is asked about.
type question struct {
	target ruleset.Target
	// speaks is event.TLS or event.HTTP for a web URL, event.TCP for another, and empty for a bare host.
	speaks event.Proto
	// request is set for a web URL.
	request *http.Request
}

// schemes lists the URL schemes whose protocol or port is known.
var schemes = map[string]struct {
	speaks event.Proto
	port   uint16
}{
	"http": {event.HTTP, 80}, "ws": {event.HTTP, 80}, "https": {event.TLS, 443}, "wss": {event.TLS, 443}, "ssh": {event.TCP, 22},
}

func parseQuestion(destination, method string) (question, error) {
	if !strings.Contains(destination, "/") {
		target, err := ruleset.ParseTarget(destination, 443)
		return question{target: target}, err
	}
	if !strings.Contains(destination, "://") {
		destination = "https://" + destination
	}
	u, err := url.Parse(destination)
	if err != nil {
		return question{}, errors.Unwrap(err)
	}
	scheme := schemes[u.Scheme]
	q := question{speaks: scheme.speaks}
	q.target, err = ruleset.ParseTarget(u.Host, scheme.port)
	switch {
	case err != nil:
		return q, err
	case q.target.Port == 0:
		return q, fmt.Errorf("add a port, because %.20q has no known one", u.Scheme)
	case q.speaks == event.TLS || q.speaks == event.HTTP:
		q.request = newRequest(method, u)
	default:
		q.speaks = event.TCP
	}
	return q, nil
}

// newRequest returns the least that a client would send for the URL.
func newRequest(method string, u *url.URL) *http.Request {
	request := &http.Request{Method: method, URL: u, Host: u.Host, Header: make(http.Header), Body: http.NoBody}
	if method == http.MethodPost {
		const body = "{}"
		request.Header.Set("Content-Type", "application/json")
		request.Body = io.NopCloser(strings.NewReader(body))
		request.ContentLength = int64(len(body))
	}
	if strings.HasPrefix(u.Scheme, "ws") {
		request.Header.Set("Upgrade", "websocket")
	}
	if u.User != nil {
		password, _ := u.User.Password()
		request.SetBasicAuth(u.User.Username(), password)
	}
	return request
}

// judge takes a run's steps in a run's order, as far as they need no lookup.
type judge struct {
	rules      *ruleset.Set
	inspection inspect.Forecast
}

// answer returns the event that a run would record.
func (j judge) answer(q question) event.Event {
	e := j.rules.Connect(q.target).Event(event.TCP, q.target)
	if e.Verdict == event.Deny {
		return e
	}
	if detail := j.wrongProtocol(q); detail != "" {
		e = ruleset.Refuse(event.Protocol).Event(event.TCP, q.target)
		e.Detail = detail
		return e
	}
	if q.request != nil && j.inspection.Inspects(q.target) {
		e = j.answerRequest(q)
	}
	if addr := q.target.Host.Addr(); addr.IsValid() && e.Verdict != event.Deny {
		if dial := j.rules.Dial(q.target, addr, func(netip.Addr) bool { return false }); !dial.Allowed() {
			return dial.Event(event.TCP, q.target)
		}
	}
	return e
}

// wrongProtocol says why the port would not carry what the client speaks, or returns "".
func (j judge) wrongProtocol(q question) string {
	port := q.target.Port
	inspected := j.inspection.Inspects(q.target)
	isRaw := j.rules.IsRaw(q.target) || q.target.Host.Name() == ruleset.HostName
	switch {
	case port == 53:
		return "port 53 always leads to Postern's own resolver"
	case q.speaks == "" || isRaw && !inspected:
		return ""
	case port == 443 && q.speaks != event.TLS:
		return "port 443 carries only TLS"
	case port == 80 && q.speaks != event.HTTP, inspected && q.speaks == event.TCP:
		return "only HTTP/1 is carried here"
	}
	return ""
}

func (j judge) answerRequest(q question) event.Event {
	path := "/" + strings.TrimPrefix(q.request.URL.EscapedPath(), "/")
	asked := ruleset.Request{Method: q.request.Method, Path: path, Upgrade: q.request.Header.Get("Upgrade") != ""}
	e := j.rules.Request(q.target, asked).Event(event.HTTP, q.target)
	e.Method = asked.Method
	e.Path = asked.Path
	if e.Verdict == event.Deny {
		return e
	}
	x := &proxy.Exchange{Target: q.target, TLS: q.speaks == event.TLS, Path: path, Request: q.request}
	if refusal := j.inspection.Refusal(x); refusal != nil {
		e.Verdict = event.Deny
		e.Reason = refusal.Reason
		e.Detail = refusal.Detail
		e.Model = x.Model
	}
	return e
}

// wouldAsk reports whether a run that asks would hold what it has refused with this answer.
func (j judge) wouldAsk(q question, answer event.Event) bool {
	isOwn := func(netip.Addr) bool { return false }
	return answer.Verdict == event.Deny && j.wrongProtocol(q) == "" && j.rules.IsUnlisted(q.target, isOwn)
}
