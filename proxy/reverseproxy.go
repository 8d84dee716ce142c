package proxy

import (
	"bufio"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
)

// This file fits httputil.ReverseProxy, which is made to stand in front of one's
// own servers, to passing on someone else's requests unchanged.

// discardLog keeps a library's messages, which quote both peers, off the terminal.
func discardLog() *log.Logger { return log.New(io.Discard, "", 0) }

// address aims a request at the target, whatever it claims, and undoes ReverseProxy's tidying.
func (x *Exchange) address(p *httputil.ProxyRequest) {
	u := *p.In.URL
	u.Host = x.Target.String()
	u.User = nil
	u.Scheme = "http"
	if x.TLS {
		u.Scheme = "https"
	}
	if !strings.HasPrefix(x.Path, "//") { // which Opaque would take for a host
		u.Opaque = x.Path
	}
	p.Out.URL = &u
	p.Out.Trailer = p.In.Trailer // trailers arrive in the original map
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := p.In.Header[name]; ok {
			p.Out.Header[name] = values
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// bufferPool lends ReverseProxy the buffers that the relays use.
type bufferPool struct{}

func (bufferPool) Get() []byte {
	buffer, _ := buffers.Get().(*[bufferSize]byte)
	return buffer[:]
}

func (bufferPool) Put(buffer []byte) { buffers.Put((*[bufferSize]byte)(buffer)) }

// replyWriter mends three habits of ReverseProxy.
type replyWriter struct{ http.ResponseWriter }

func (w replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// WriteHeader drops interim replies, which no filter has seen. net/http sends its own 100 Continue.
func (w replyWriter) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

// FlushError holds back a gRPC reply that is only a header, which must also end the stream.
func (w replyWriter) FlushError() error {
	if w.Header().Get("Grpc-Status") != "" {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack keeps the bytes that a client sent right behind its upgrade.
func (w replyWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
	return upgradedConn{conn, io.MultiReader(early, conn)}, buffered, nil
}

type halfCloser interface{ CloseWrite() error }

type upgradedConn struct {
	net.Conn
	reader io.Reader
}

func (c upgradedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c upgradedConn) CloseWrite() error {
	if half, ok := c.Conn.(halfCloser); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
