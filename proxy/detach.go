package proxy

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
)

// detachedConn is a client's connection as net/http and crypto/tls want it.
// Reading yields the bytes that are pending first.
type detachedConn struct {
	net.Conn
	stream    *stream
	closeOnce sync.Once
	closed    chan struct{}
	// net/http does not say why it gave up on a request; these show it.
	received atomic.Int64
	timedOut atomic.Bool
}

func (c *client) detach() *detachedConn {
	return &detachedConn{Conn: c.conn, stream: c.stream, closed: make(chan struct{})}
}

func (d *detachedConn) Read(p []byte) (n int, err error) {
	if len(d.stream.pending) == 0 {
		n, err = d.Conn.Read(p)
	} else {
		n = copy(p, d.stream.pending)
		d.stream.consume(n)
	}
	d.received.Add(int64(n))
	d.timedOut.Store(errors.Is(err, os.ErrDeadlineExceeded))
	return n, err
}

func (d *detachedConn) CloseWrite() error { return d.stream.conn.CloseWrite() }

func (d *detachedConn) Close() error {
	defer d.closeOnce.Do(func() { close(d.closed) })
	return d.Conn.Close()
}

// soleListener yields one connection, and ends when that is closed.
type soleListener struct {
	conn   net.Conn
	addr   net.Addr
	closed <-chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *soleListener) Close() error   { return nil }
func (l *soleListener) Addr() net.Addr { return l.addr }
