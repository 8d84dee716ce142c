// Package accept loops over a listener.
package accept

import (
	"errors"
	"iter"
	"net"
	"time"
)

// Each yields a listener's connections until it is closed.
func Each(listener *net.UnixListener) iter.Seq[*net.UnixConn] {
	return func(yield func(*net.UnixConn) bool) {
		for {
			socket, err := listener.AcceptUnix()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // out of descriptors or memory; the connection waits in the queue
				time.Sleep(10 * time.Millisecond)
			case !yield(socket):
				return
			}
		}
	}
}
