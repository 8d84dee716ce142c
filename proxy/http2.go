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
// trailer takes too long, or too many bytes as sent or decompressed.
//
// It follows the frames and decodes their headers beside net/http, to keep a
// limit that the manual promises: 128 KiB and 15 seconds for every header, and a
// limit event past either. net/http has no such time limit in HTTP/2. A header
// that is too large once decompressed gets a 431 from it, but neither a handler
// nor CountError hears of that, so only a second decoder can record the refusal.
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
	timed         bool // whether the read deadline is set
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
	if l.inHeader() && errors.Is(err, os.ErrDeadlineExceeded) {
		refusal = errHeaderLimit
	}
	if refusal != nil {
		l.overLimit.Store(errors.Is(refusal, errHeaderLimit))
		l.invalid.Store(true)
		l.Close()
		return 0, refusal
	}
	if l.inHeader() {
		l.startClock()
	}
	return n, err
}

// inHeader reports whether the preface, a frame's header or a header block has begun and not ended.
func (l *headerLimiter) inHeader() bool {
	inPreface := 0 < l.greeted && l.greeted < len(preface)
	return inPreface || len(l.frame) > 0 || l.sent > 0
}

func (l *headerLimiter) startClock() {
	if !l.timed {
		l.timed = true
		_ = l.SetReadDeadline(time.Now().Add(openingTimeout)) // a closed connection shows at the next read
	}
}

// stopClock leaves the clock running while a header block is open.
func (l *headerLimiter) stopClock() {
	if l.timed && l.sent == 0 {
		l.timed = false
		_ = l.SetReadDeadline(time.Time{})
	}
}

// follow takes the next bytes of the connection, wherever they begin and end.
func (l *headerLimiter) follow(data []byte) error {
	for len(data) > 0 {
		var n int
		var err error
		switch {
		case l.greeted < len(preface):
			n = min(len(data), len(preface)-l.greeted)
			err = l.followPreface(data[:n])
		case l.skip > 0:
			n = min(len(data), l.skip)
			l.skip -= n
		default:
			n = min(len(data), l.frameSize()-len(l.frame))
			err = l.followFrame(data[:n])
		}
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

func (l *headerLimiter) followPreface(data []byte) error {
	if !strings.HasPrefix(preface[l.greeted:], string(data)) {
		return errNotHTTP2
	}
	l.greeted += len(data)
	if l.greeted == len(preface) {
		l.stopClock()
	}
	return nil
}

// frameSize is how much of the frame at hand is known to be due.
func (l *headerLimiter) frameSize() int {
	if len(l.frame) < frameHeaderSize {
		return frameHeaderSize
	}
	payloadSize := int(l.frame[0])<<16 | int(l.frame[1])<<8 | int(l.frame[2])
	return frameHeaderSize + payloadSize
}

// followFrame adds to the frame at hand. It collects a frame that carries
// headers, and has the payload of any other skipped.
func (l *headerLimiter) followFrame(data []byte) error {
	l.frame = append(l.frame, data...)
	if len(l.frame) < frameHeaderSize {
		return nil
	}
	size := l.frameSize()
	kind := l.frame[3]
	flags := l.frame[4]
	if kind != frameHeaders && kind != frameContinuation {
		l.skip = size - frameHeaderSize
		l.frame = l.frame[:0]
		l.stopClock()
		return nil
	}
	if l.sent+size > maxHead {
		return errHeaderLimit
	}
	if len(l.frame) < size {
		return nil
	}
	l.sent += size
	err := l.decode(kind, flags, l.frame[frameHeaderSize:])
	l.frame = nil
	l.stopClock()
	return err
}

// decode adds a whole HEADERS or CONTINUATION frame to the open header block.
func (l *headerLimiter) decode(kind, flags byte, payload []byte) error {
	const prioritySize = 5
	var start, padding int
	if kind == frameHeaders && flags&flagPadded != 0 && len(payload) > 0 {
		padding = int(payload[0])
		start++
	}
	if kind == frameHeaders && flags&flagPriority != 0 {
		start += prioritySize
	}
	if start+padding > len(payload) {
		return errNotHTTP2
	}
	_, err := l.decoder.Write(payload[start : len(payload)-padding])
	if l.decoded > maxHead {
		return errHeaderLimit
	}
	if flags&flagEndHeaders != 0 {
		err = cmp.Or(err, l.decoder.Close())
		l.sent = 0
		l.decoded = 0
	}
	if err != nil {
		return errNotHTTP2
	}
	return nil
}
