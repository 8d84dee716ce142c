package proxy

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/postern/postern/event"
)

// lastWordsTimeout bounds the wait for a peer that should be about to finish.
const lastWordsTimeout = 5 * time.Second

// upstream is a client's connection to a server. The download runs in a
// goroutine; the upload is the caller's, so that it can check what goes out.
type upstream struct {
	*stream
	client *client
	opened event.Event
	// receivedBefore is what the client had been sent when this upstream opened.
	receivedBefore uint64
	stopAbort      func() bool

	downloaded chan struct{} // nil until startDownload; closed when the download ends
	// handingOver keeps the server's end from reaching the client, which has more to come.
	handingOver atomic.Bool
	aborted     atomic.Bool
}

func (c *client) newUpstream(conn *serverConn, opened event.Event) *upstream {
	up := &upstream{stream: newStream(conn.TCPConn, c.pipes), client: c, opened: opened, receivedBefore: c.bytesWritten()}
	up.pending = conn.early
	up.stopAbort = context.AfterFunc(c.proxy.ctx, up.reset)
	return up
}

func (up *upstream) startDownload() {
	up.downloaded = make(chan struct{})
	go func() {
		defer close(up.downloaded)
		err := up.copyTo(up.client.stream, unlimited)
		if !errors.Is(err, io.EOF) || !up.handingOver.Load() {
			up.passOn(err, up.stream, up.client.stream)
		}
	}()
}

// relayUpload passes on the rest of what the client sends, unread.
func (up *upstream) relayUpload() {
	up.endUpload(up.client.copyTo(up.stream, unlimited))
}

func (up *upstream) endUpload(err error) { up.passOn(err, up.client.stream, up.stream) }

// passOn makes the end of a copy from src arrive at dst as what it was.
func (up *upstream) passOn(err error, src, dst *stream) {
	_, dstFailed := errors.AsType[writeError](err)
	switch {
	case dstFailed:
		// The other direction delivers dst's last words and then its end, unless
		// src is too busy writing to take them.
		_ = src.conn.SetWriteDeadline(time.Now().Add(lastWordsTimeout))
	case errors.Is(err, io.EOF):
		_ = dst.conn.CloseWrite() // a failure shows in the other direction
	default:
		up.abort()
	}
}

func (up *upstream) abort() {
	up.aborted.Store(true)
	up.reset()
	up.client.reset()
}

// handOver ends this upstream and keeps the client, after every reply that is
// due has reached it. It reports whether the client is still usable.
func (up *upstream) handOver() bool {
	up.handingOver.Store(true)
	_ = up.conn.CloseWrite()
	up.readDeadline(time.Now().Add(lastWordsTimeout))
	up.finish()
	return !up.aborted.Load()
}

// finish waits for the download, closes the server's side and records the
// bytes. Once the task is gone, nobody is left to wait for a download.
func (up *upstream) finish() {
	if up.downloaded != nil {
		select {
		case <-up.downloaded:
		case <-up.client.proxy.draining:
			up.close()
			<-up.downloaded
		}
	}
	up.close()
	up.stopAbort()
	closed := up.opened
	closed.Method, closed.Path = "", ""
	closed.Amounts = event.Amounts{BytesSent: up.bytesWritten(), BytesReceived: up.client.bytesWritten() - up.receivedBefore}
	if closed.Amounts != (event.Amounts{}) {
		up.client.record(closed)
	}
}
