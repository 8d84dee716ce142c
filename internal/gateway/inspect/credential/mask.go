package credential

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// mask replaces a text by another of the same length, so no framing changes.
type mask struct {
	secret, shown []byte
	// free is how many leading bytes may go out before the match is decided.
	free int
}

func newMask(secret, shown string) mask {
	m := mask{secret: []byte(secret), shown: []byte(shown + strings.Repeat("x", len(secret)-len(shown)))}
	for m.free < len(secret) && m.secret[m.free] == m.shown[m.free] {
		m.free++
	}
	return m
}

// masks covers each secret as it is, and as a URL or JSON may spell it.
func (sw *swap) masks() []mask {
	masks := sw.encoded
	for _, c := range sw.own {
		for _, spelling := range slices.Compact([]string{c.secret, strings.ReplaceAll(c.secret, "/", `\/`), url.QueryEscape(c.secret)}) {
			masks = append(masks, newMask(spelling, c.Placeholder))
		}
	}
	return masks
}

func maskReply(reply *http.Response, masks []mask) {
	maskHeader(reply.Header, masks)
	body := &maskedBody{ReadCloser: reply.Body, masks: masks, atEnd: func() { maskHeader(reply.Trailer, masks) }}
	writer, upgraded := reply.Body.(io.Writer)
	if upgraded || strings.HasPrefix(reply.Header.Get("Content-Type"), "application/grpc") {
		// A message there can end in any byte, and holding that back would stall the conversation.
		const tolerated, longEnough = 3, 20
		for i := range masks {
			if len(masks[i].secret) >= longEnough {
				masks[i].free = max(masks[i].free, tolerated)
			}
		}
	}
	if reply.Body = body; upgraded {
		reply.Body = upgradedBody{body, writer}
	}
}

type upgradedBody struct {
	io.ReadCloser
	io.Writer
}

func maskHeader(header http.Header, masks []mask) {
	for name, values := range header {
		for _, m := range masks {
			if strings.Contains(strings.ToLower(name), strings.ToLower(string(m.secret))) {
				delete(header, name)
			}
			for i := range values {
				values[i] = strings.ReplaceAll(values[i], string(m.secret), string(m.shown))
			}
		}
	}
}

// maskedBody passes data on as it comes, and holds back only an end that could begin a secret.
type maskedBody struct {
	io.ReadCloser
	masks []mask
	atEnd func()

	window []byte // window[:sent] has gone out, and is kept to match against
	sent   int
	ready  int // window[sent:ready] may go out
	keep   int // window[keep:] could begin a secret
	err    error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for b.sent == b.ready && b.err == nil {
		b.fill(max(len(p), bytes.MinRead))
	}
	n := copy(p, b.window[b.sent:b.ready])
	if b.sent += n; b.sent < b.ready {
		return n, nil
	}
	return n, b.err
}

func (b *maskedBody) fill(size int) {
	drop := min(b.keep, b.sent)
	b.window, b.sent = slices.Grow(b.window[:copy(b.window, b.window[drop:])], size), b.sent-drop
	var n int
	n, b.err = b.ReadCloser.Read(b.window[len(b.window):][:size])
	b.window = b.window[:len(b.window)+n]
	for _, m := range b.masks {
		for rest := b.window; ; {
			at := bytes.Index(rest, m.secret)
			if at < 0 {
				break
			}
			rest = rest[at+copy(rest[at:], m.shown):]
		}
	}
	b.keep, b.ready = len(b.window), len(b.window)
	for _, m := range b.masks {
		begun := m.begunAtEnd(b.window)
		b.keep = min(b.keep, len(b.window)-begun)
		b.ready = min(b.ready, len(b.window)-max(begun-m.free, 0))
	}
	if errors.Is(b.err, io.EOF) { // after a cut, what is held back stays so
		b.ready = len(b.window)
		b.atEnd()
	}
	b.ready = max(b.ready, b.sent)
}

// begunAtEnd returns the length of the longest end of data that the secret starts with.
func (m mask) begunAtEnd(data []byte) int {
	for n := min(len(m.secret)-1, len(data)); n > 0; n-- {
		if bytes.HasPrefix(m.secret, data[len(data)-n:]) {
			return n
		}
	}
	return 0
}
