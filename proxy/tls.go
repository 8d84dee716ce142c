package proxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

const (
	recordHandshake = 22
	// maxHello allows the largest handshake message that crypto/tls reads, with its record headers.
	maxHello = 96 << 10
)

// admitHello reads the ClientHello, leaving it pending, and refuses the
// connection unless its server name, if it has one, is the target's.
func (c *client) admitHello() bool {
	if c.pending[0] != recordHandshake {
		refusal := c.denial(event.TCP, event.Malformed, "not a TLS hello")
		if bytes.HasPrefix(c.pending, []byte("SSH-")) || bytes.Contains(c.pending, []byte(" HTTP/")) {
			refusal = c.denial(event.TCP, event.Protocol, "port 443 carries only TLS")
		}
		c.refuseUnread(refusal)
		return false
	}
	c.limitReads(openingTimeout)
	name, err := c.readHello()
	c.unlimitReads()
	if err != nil {
		c.refuse(c.badOpening(event.TLS, err))
		return false
	}
	if strings.HasSuffix(name, ".") && c.inspects(c.rules()) {
		c.refuse(c.denial(event.TLS, event.Protocol, "an inspected host cannot be named with a final dot; leave the dot out of the URL"))
		return false
	}
	c.opening = event.TLS
	if name == "" {
		return true
	}
	refusal, refused := c.checkServerName(name)
	if refused {
		c.refuse(refusal)
	}
	return !refused
}

// checkServerName is checkClaim for the SNI of a hello that has one.
func (c *client) checkServerName(name string) (refusal event.Event, refused bool) {
	host, err := ruleset.ParseHost(name)
	if err != nil {
		return c.denial(event.TLS, event.Malformed, "SNI is not a host name"), true
	}
	return c.checkClaim(event.TLS, "SNI", ruleset.Target{Host: host, Port: c.target.Port})
}

// opensWithTLS reports whether the pending bytes start a ClientHello. It reads
// more only while they might, so other protocols are not held up.
func (s *stream) opensWithTLS() bool {
	// A record has its type, two bytes of version and two of length, and then the message's type.
	const (
		majorVersion  = 3
		messageTypeAt = 5
		clientHello   = 1
	)
	for len(s.pending) > 0 {
		b := s.pending
		if b[0] != recordHandshake {
			return false
		}
		if len(b) > 1 && b[1] != majorVersion {
			return false
		}
		if len(b) > messageTypeAt {
			return b[messageTypeAt] == clientHello
		}
		s.limitReads(openingTimeout)
		err := s.readMore()
		s.unlimitReads()
		if err != nil {
			return true // undecided: let the hello check refuse it
		}
	}
	return false
}

var errHelloRead = errors.New("the hello has been read")

// readHello returns the server name of the ClientHello, which stays pending.
func (s *stream) readHello() (string, error) {
	source := &helloSource{Conn: s.conn, stream: s}
	if name, valid := parseHello(source); valid {
		return name, nil
	}
	if source.err != nil {
		return "", source.err
	}
	// The copy has nothing more to read than what is pending.
	masked := &stream{pending: maskFinalDot(s.pending), readErr: io.EOF}
	if name, valid := parseHello(&helloSource{Conn: s.conn, stream: masked}); valid {
		return strings.TrimSuffix(name, "x") + ".", nil
	}
	return "", malformed("not a valid TLS hello")
}

// parseHello has crypto/tls do the parsing, across records and segments, and stops it before it answers.
func parseHello(source *helloSource) (name string, valid bool) {
	config := &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, errHelloRead
		},
	}
	err := tls.Server(source, config).Handshake()
	return name, errors.Is(err, errHelloRead)
}

// helloSource reads a stream without consuming it, and discards writes.
type helloSource struct {
	net.Conn
	stream *stream
	offset int
	err    error
}

func (h *helloSource) Read(p []byte) (int, error) {
	if h.offset >= maxHello {
		h.err = &openingError{event.Limit, "the TLS hello is too large"}
	} else if h.offset == len(h.stream.pending) {
		h.err = h.stream.readMore()
	}
	if h.err != nil {
		return 0, h.err
	}
	n := copy(p, h.stream.pending[h.offset:])
	h.offset += n
	return n, nil
}

func (h *helloSource) Write(p []byte) (int, error) { return len(p), nil }
