package proxy

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// lastWordsTimeout bounds the wait for a peer that should be about to finish.
const lastWordsTimeout = 5 * time.Second

// relay joins a client to one connection to a server. The download runs in a
// goroutine. The upload runs in the caller's, so that it can check what goes out.
type relay struct {
	client *client
	server *stream
	target ruleset.Target
	opened event.Event // what was recorded of the dial
	// receivedBefore is what the client had been sent when this relay opened.
	receivedBefore uint64
	unwatch        func() bool

	downloaded chan struct{} // nil until startDownload; closed when the download ends
	// handingOver keeps the server's end from reaching the client, which has more to come.
	handingOver atomic.Bool
	aborted     atomic.Bool
}

func (c *client) newRelay(conn *serverConn) *relay {
	server := newStream(conn.TCPConn, c.pipes)
	server.pending = conn.early
	return &relay{
		client:         c,
		server:         server,
		target:         c.target,
		receivedBefore: c.bytesWritten(),
		unwatch:        context.AfterFunc(c.proxy.ctx, server.reset),
	}
}

func (r *relay) startDownload() {
	r.downloaded = make(chan struct{})
	go r.download()
}

func (r *relay) download() {
	defer close(r.downloaded)
	defer r.abortOnPanic()
	err := r.server.copyTo(r.client.stream, unlimited)
	if errors.Is(err, io.EOF) && r.handingOver.Load() {
		r.client.flush()
		return
	}
	r.passOnEnd(err, r.server, r.client.stream)
}

// upload passes on the rest of what the client sends, unread.
func (r *relay) upload() {
	r.endUpload(r.client.copyTo(r.server, unlimited))
}

func (r *relay) endUpload(err error) { r.passOnEnd(err, r.client.stream, r.server) }

// passOnEnd takes the error that ended a copy from src to dst. If src
// half-closed or reset its connection, dst sees the same.
func (r *relay) passOnEnd(err error, src, dst *stream) {
	_, dstFailed := errors.AsType[writeError](err)
	switch {
	case dstFailed:
		// The other direction delivers dst's last words and then its end, unless
		// src is too busy writing to take them.
		_ = src.conn.SetWriteDeadline(time.Now().Add(lastWordsTimeout))
	case errors.Is(err, io.EOF):
		_ = dst.conn.CloseWrite() // a failure shows in the other direction
	default:
		r.abort()
	}
}

func (r *relay) abort() {
	r.aborted.Store(true)
	r.server.reset()
	r.client.reset()
}

// handOver ends the client's relay, if it has one, after every reply that is due
// has reached the client. It reports whether the client is still usable.
func (c *client) handOver() bool {
	r := c.relay
	if r == nil {
		return true
	}
	r.handingOver.Store(true)
	_ = r.server.conn.CloseWrite()
	r.server.limitReads(lastWordsTimeout)
	c.finishRelay()
	return !r.aborted.Load()
}

// finishRelay waits for the download, closes the server's side and records the bytes.
func (c *client) finishRelay() {
	r := c.relay
	if r == nil {
		return
	}
	c.relay = nil
	if c.panicked.Load() {
		r.abort()
	}
	r.awaitDownload()
	r.server.close()
	r.unwatch()

	c.proxy.config.Meter.remove(r)
	closed := r.carried()
	if closed.Amounts != (event.Amounts{}) {
		c.record(closed)
	}
}

func (r *relay) carried() event.Event {
	e := r.opened
	e.Method = ""
	e.Path = ""
	e.Amounts = event.Amounts{BytesSent: r.server.bytesWritten(), BytesReceived: r.client.bytesWritten() - r.receivedBefore}
	return e
}

// awaitDownload cuts the download off once the task is gone, since nobody is left to take it.
func (r *relay) awaitDownload() {
	if r.downloaded == nil {
		return
	}
	select {
	case <-r.downloaded:
	case <-r.client.proxy.draining:
		r.server.close()
		<-r.downloaded
	}
}
