package mux

import (
	"io"
	"net"
	"sync"
)

// Duplex is a Stream, or a connected TCP or Unix socket.
type Duplex interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Join copies in both directions, and then closes both sides. If one side half-closes or resets, the other sees the same.
func Join(a, b Duplex) {
	defer a.Close()
	defer b.Close()
	var backward sync.WaitGroup
	backward.Go(func() { pass(a, b) })
	pass(b, a)
	backward.Wait()
}

// pass hides the types from io.Copy, which would pin two pipes for each idle connection.
func pass(to, from Duplex) {
	if _, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}); err != nil {
		Abort(to)
		Abort(from)
		return
	}
	_ = to.CloseWrite() // a failure shows in the other direction
}

// Abort closes one side, with a reset if it is TCP.
func Abort(side Duplex) {
	if conn, isTCP := side.(*net.TCPConn); isTCP {
		_ = conn.SetLinger(0) // fails only if it is closed already
	}
	side.Close()
}
