package proxy

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// This file holds a client while Config.Ask waits for the user. Nothing here
// resolves, dials or grants: when the wait has ended, the rules decide again.

// mayAsk reports whether c.target is worth a question.
func (c *client) mayAsk() bool {
	return c.proxy.config.Ask != nil && c.rules().IsUnlisted(c.target, c.proxy.dialer.isOwn)
}

// holdOrRefuse deals with a connection that the rules refuse, of which nothing has
// been read. It returns true, with all that the client sent still pending, if they
// have come to allow it.
func (c *client) holdOrRefuse(decision ruleset.Decision) bool {
	c.process() // now, while the socket is surely open
	refusal := decision.Event(event.TCP, c.target)
	if c.mayAsk() {
		attempt, isSound := c.previewOpening(refusal)
		if isSound && c.hold(attempt, &refusal) {
			return true
		}
	}
	c.refuseUnread(refusal)
	return false
}

// holdRequest is for a request to the explicit proxy that judgeRequest has refused. It returns the final verdict.
func (c *client) holdRequest(req *request, refusal event.Event) event.Event {
	wantsRule := refusal.Reason == c.rules().Connect(c.target).Reason
	if !wantsRule || !c.mayAsk() || !req.isPlainHTTPTo(c.target) {
		return refusal
	}
	if _, refused := c.checkHosts(req); refused {
		return refusal
	}
	if !c.hold(refusal, &refusal) {
		return refusal
	}
	return req.describe(c.judgeRequest(req))
}

// holdExchange is for an inspected request to a host that is allowed only as an exception. It returns the final verdict.
func (in *inspected) holdExchange(x *Exchange, refusal event.Event) event.Event {
	if refusal.Reason != event.NotAllowed || !in.mayAsk() {
		return refusal
	}
	detail, stayed := in.ask(x.Request.Context(), refusal)
	// Nothing watches an HTTP/1 client while the body of its request is unread.
	if !stayed || in.peerHasLeft() || in.mayAsk() {
		refusal.Detail = detail
		return refusal
	}
	return in.judgeExchange(x)
}

// hold waits for the answer about an attempt. It reports whether the client is
// still there and the rules now allow its target. If not, it tells refusal why.
func (c *client) hold(attempt event.Event, refusal *event.Event) bool {
	// Other protocols may half-close and still want their reply.
	var leaving int16
	if attempt.Proto != event.TCP || c.onWebPort() {
		leaving = unix.POLLRDHUP
	}
	ctx, stopWatching := c.untilPeerLeaves(c.proxy.ctx, leaving)
	defer stopWatching()
	detail, stayed := c.ask(ctx, attempt)
	refusal.Detail = detail
	return stayed && c.rules().Connect(c.target).Allowed()
}

// ask calls Config.Ask. stayed is false if ctx ended first, or the task did. A request
// that its sender has abandoned, and may have repeated, must then not go out late.
func (c *client) ask(ctx context.Context, attempt event.Event) (detail string, stayed bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-c.proxy.draining:
			cancel()
		case <-ctx.Done():
		}
	}()
	attempt.Process = c.process()
	detail = c.proxy.config.Ask(ctx, attempt)
	return detail, ctx.Err() == nil
}

// untilPeerLeaves returns a context that ends with a reset, or with one of these
// poll events. The stream cannot be read until stop has returned.
func (s *stream) untilPeerLeaves(parent context.Context, events int16) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		_ = s.raw.Read(func(fd uintptr) bool { return rawPoll(int(fd), events) != 0 }) // It fails when stopped or closed.
	})
	return ctx, func() {
		s.limitReads(-time.Second)
		watcher.Wait()
		s.unlimitReads()
	}
}

// previewOpening adds to an attempt what the client's first message shows, and leaves
// that pending. isSound is false if the client would be refused even with a rule for its target.
func (c *client) previewOpening(attempt event.Event) (_ event.Event, isSound bool) {
	c.limitReads(c.openingPatience())
	defer c.unlimitReads()
	if err := c.fill(); err != nil {
		isSilent := errors.Is(err, os.ErrDeadlineExceeded)
		return attempt, isSilent || !c.onWebPort()
	}
	if c.pending[0] == recordHandshake {
		name, err := c.readHello()
		if err != nil {
			return attempt, !c.onWebPort() || errors.Is(err, os.ErrDeadlineExceeded)
		}
		attempt.Proto = event.TLS
		return attempt, c.target.Port != httpPort && c.acceptsServerName(name)
	}
	if c.target.Port == httpsPort {
		return attempt, false
	}
	req, err := c.previewRequest()
	if err != nil {
		return attempt, !c.onWebPort() || errors.Is(err, os.ErrDeadlineExceeded)
	}
	_, refused := c.checkHosts(req)
	return req.describe(attempt), !refused || !c.onWebPort()
}

// acceptsServerName reports whether admitHello would let a hello with this SNI pass.
func (c *client) acceptsServerName(name string) bool {
	if name == "" {
		return true
	}
	_, refused := c.checkServerName(name)
	return !refused
}

// previewRequest reads a request's head from a copy of what is pending, which so stays as it was sent.
func (s *stream) previewRequest() (*request, error) {
	for {
		preview := &stream{pending: s.pending, readErr: io.EOF}
		req, err := preview.readRequest()
		if !errors.Is(err, io.EOF) {
			return req, err
		}
		if err := s.readMore(); err != nil {
			return nil, err
		}
	}
}
