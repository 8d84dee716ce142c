package proxy

import (
	"cmp"
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2/hpack"
)

const (
	preface         = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	frameHeaderSize = 9
	// headerTableSize is the protocol's default, which net/http keeps.
	headerTableSize = 4096

	frameHeaders      = 0x1
	frameContinuation = 0x9
	flagEndHeaders    = 0x4
	flagPadded        = 0x8
	flagPriority      = 0x20
)

var (
	errHeaderLimit = errors.New("a header is over the limit")
	errNotHTTP2    = errors.New("not valid HTTP/2")
)

// headerLimiter is a decrypted HTTP/2 connection that fails once a header or
// trailer takes too long, or too many bytes as sent or decompressed. net/http
// has no such time limit for HTTP/2, and tells nobody of a header that it refused.
type headerLimiter struct {
	net.Conn
	// overLimit and invalid say why the connection, or a request on it, was refused.
	overLimit, invalid atomic.Bool

	greeted int    // bytes of the preface so far
	skip    int    // what is left of a payload that is of no interest
	frame   []byte // the frame at hand, as far as it has come
	decoder *hpack.Decoder
	// The open header block's sizes.
	sent, decoded int
	timed         bool
}

func limitHeaders(conn net.Conn) *headerLimiter {
	l := &headerLimiter{Conn: conn}
	l.decoder = hpack.NewDecoder(headerTableSize, func(field hpack.HeaderField) { l.decoded += int(field.Size()) })
	return l
}

// countError takes net/http's word for what else it finds wrong.
func (l *headerLimiter) countError(kind string) {
	if strings.Contains(kind, "PROTOCOL_ERROR") {
		l.invalid.Store(true)
	}
}

func (l *headerLimiter) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	refusal := l.follow(p[:n])
	unfinished := l.sent > 0 || len(l.frame) > 0 || 0 < l.greeted && l.greeted < len(preface)
	if unfinished && errors.Is(err, os.ErrDeadlineExceeded) {
		refusal = errHeaderLimit
	}
	if refusal != nil {
		l.overLimit.Store(errors.Is(refusal, errHeaderLimit))
		l.invalid.Store(true)
		l.Close()
		return 0, refusal
	}
	if unfinished && !l.timed {
		l.timed = true
		_ = l.SetReadDeadline(time.Now().Add(openingTimeout)) // a closed connection shows at the next read
	}
	return n, err
}

func (l *headerLimiter) finished() {
	if l.timed && l.sent == 0 {
		l.timed = false
		_ = l.SetReadDeadline(time.Time{})
	}
}

func (l *headerLimiter) follow(data []byte) (err error) {
	for len(data) > 0 && err == nil {
		var n int
		switch {
		case l.greeted < len(preface):
			n = min(len(data), len(preface)-l.greeted)
			if string(data[:n]) != preface[l.greeted:l.greeted+n] {
				return errNotHTTP2
			}
			if l.greeted += n; l.greeted == len(preface) {
				l.finished()
			}
		case l.skip > 0:
			n = min(len(data), l.skip)
			l.skip -= n
		default:
			n = min(len(data), l.frameSize()-len(l.frame))
			l.frame = append(l.frame, data[:n]...)
			err = l.lookAtFrame()
		}
		data = data[n:]
	}
	return err
}

// frameSize is how much of the frame at hand is known to be due.
func (l *headerLimiter) frameSize() int {
	if len(l.frame) < frameHeaderSize {
		return frameHeaderSize
	}
	return frameHeaderSize + int(l.frame[0])<<16 + int(l.frame[1])<<8 + int(l.frame[2])
}

func (l *headerLimiter) lookAtFrame() (err error) {
	switch size := l.frameSize(); {
	case len(l.frame) < frameHeaderSize:
		return nil
	case l.frame[3] != frameHeaders && l.frame[3] != frameContinuation:
		l.skip, l.frame = size-frameHeaderSize, l.frame[:0]
	case l.sent+size > maxHead:
		return errHeaderLimit
	case len(l.frame) < size:
		return nil
	default:
		l.sent += size
		err = l.decode(l.frame[3], l.frame[4], l.frame[frameHeaderSize:])
		l.frame = nil
	}
	l.finished()
	return err
}

func (l *headerLimiter) decode(kind, flags byte, payload []byte) error {
	var start, padding int
	if kind == frameHeaders && flags&flagPadded != 0 && len(payload) > 0 {
		start, padding = 1, int(payload[0])
	}
	if kind == frameHeaders && flags&flagPriority != 0 {
		start += 5
	}
	if start+padding > len(payload) {
		return errNotHTTP2
	}
	_, err := l.decoder.Write(payload[start : len(payload)-padding])
	if l.decoded > maxHead {
		return errHeaderLimit
	}
	if flags&flagEndHeaders != 0 {
		err, l.sent, l.decoded = cmp.Or(err, l.decoder.Close()), 0, 0
	}
	if err != nil {
		return errNotHTTP2
	}
	return nil
}
