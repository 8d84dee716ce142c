package proxy

import (
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

const (
	prefaceSize     = 24
	frameHeaderSize = 9

	frameHeaders      = 0x1
	frameContinuation = 0x9
	flagEndHeaders    = 0x4
)

var errHeaderLimit = errors.New("a header is over the limit")

// headerLimiter is a decrypted HTTP/2 connection that fails once a header block
// takes too many bytes or too long. net/http has no such time limit for HTTP/2,
// and tells nobody of a header that it refused. Only frame boundaries are read.
type headerLimiter struct {
	net.Conn
	exceeded *atomic.Bool

	skip    int    // what is left of the preface or of a payload
	frame   []byte // as much of the next frame's header as has come
	inBlock bool
	last    bool // the frame at hand ends the block
	size    int  // of the block so far
}

func limitHeaders(conn net.Conn, exceeded *atomic.Bool) *headerLimiter {
	return &headerLimiter{Conn: conn, exceeded: exceeded, skip: prefaceSize, frame: make([]byte, 0, frameHeaderSize)}
}

func (l *headerLimiter) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	l.follow(p[:n])
	if l.size > maxHead || l.inBlock && errors.Is(err, os.ErrDeadlineExceeded) {
		l.exceeded.Store(true)
		l.Close()
		return 0, errHeaderLimit
	}
	return n, err
}

func (l *headerLimiter) follow(data []byte) {
	for len(data) > 0 && l.size <= maxHead {
		n := min(len(data), l.skip)
		if l.skip -= n; n == 0 {
			n = min(len(data), frameHeaderSize-len(l.frame))
			if l.frame = append(l.frame, data[:n]...); len(l.frame) == frameHeaderSize {
				l.beginFrame()
			}
		}
		data = data[n:]
		if l.last && l.skip == 0 {
			l.inBlock, l.last, l.size = false, false, 0
			_ = l.SetReadDeadline(time.Time{}) // a closed connection shows at the next read
		}
	}
}

func (l *headerLimiter) beginFrame() {
	kind, flags := l.frame[3], l.frame[4]
	l.skip = int(l.frame[0])<<16 | int(l.frame[1])<<8 | int(l.frame[2])
	l.frame = l.frame[:0]
	if kind != frameHeaders && kind != frameContinuation {
		return
	}
	if !l.inBlock {
		_ = l.SetReadDeadline(time.Now().Add(openingTimeout))
	}
	l.inBlock, l.last = true, flags&flagEndHeaders != 0
	l.size += frameHeaderSize + l.skip
}

// headSize is about what a request's head would take in HTTP/1. HTTP/2 compresses it.
func headSize(r *http.Request) int {
	size := len(r.Method) + len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	return size
}
