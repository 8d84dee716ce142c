package publish

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// lastWordsTimeout is how long one side has to take what the other sent before it failed.
const lastWordsTimeout = 5 * time.Second

// side is one of a relay's two connections. The kernel reports a reset or a timeout
// only once, so if a write has got it, a read sees a plain end. side remembers it.
type side struct {
	*net.TCPConn
	// mu is held from a write's system call until its result is noted.
	mu      sync.Mutex
	failure error
}

// relay copies in both directions. If one side half-closes or resets its connection, the other sees the same.
func relay(outside, inside *net.TCPConn) {
	client := &side{TCPConn: outside}
	server := &side{TCPConn: inside}
	var inward sync.WaitGroup
	var inwardErr error
	inward.Go(func() { inwardErr = copyStream(server, client) })
	outwardErr := copyStream(client, server)
	inward.Wait()
	if inwardErr != nil || outwardErr != nil {
		reset(outside)
		reset(inside)
		return
	}
	outside.Close()
	inside.Close()
}

// copyStream does not use io.Copy, which would pin a buffer or two pipes for each idle connection.
func copyStream(dst, src *side) error {
	var err, sendErr error
	for err == nil {
		err = receive(src, func(data []byte) error {
			if len(data) == 0 {
				return src.end()
			}
			sendErr = dst.send(data)
			return sendErr
		})
	}
	switch {
	case errors.Is(err, io.EOF):
		_ = dst.SetLinger(-1) // This undoes resetIfCut, since dst now has all of its stream.
		_ = dst.CloseWrite()  // A failure shows in the other direction.
		return nil
	case sendErr != nil:
		// A server may refuse an upload and close. The other direction still delivers that answer.
		_ = src.SetWriteDeadline(time.Now().Add(lastWordsTimeout))
	default:
		reset(dst.TCPConn)
		reset(src.TCPConn)
	}
	return err
}

// send writes all of data.
func (s *side) send(data []byte) error {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Write(func(fd uintptr) (done bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for err = nil; err == nil && len(data) > 0; {
			var size int
			size, err = syscall.Write(int(fd), data)
			data = data[max(size, 0):]
		}
		if errors.Is(err, syscall.EAGAIN) {
			return false
		}
		// EPIPE says that the peer had ended its stream, or that a read has got the failure.
		if !errors.Is(err, syscall.EPIPE) {
			s.failure = err
		}
		return true
	})
	return cmp.Or(waitErr, err)
}

// end says why a read has returned nothing.
func (s *side) end() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.failure, io.EOF)
}

// resetIfCut has the kernel reset a connection if this process ends. A peer would take a plain close for the end of the stream.
func resetIfCut(conn *net.TCPConn) { _ = conn.SetLinger(0) }

func reset(conn *net.TCPConn) {
	resetIfCut(conn)
	conn.Close()
}
