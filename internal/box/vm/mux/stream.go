package mux

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"
)

// Stream is a two-way stream of bytes. One goroutine may read while another writes, and any may close it.
type Stream struct {
	session *Session
	id      uint32

	// The session's lock guards the rest, and changed tells of each change.
	changed *sync.Cond
	arrived bytes.Buffer
	// handedOut is what the last Read returned. The peer gets credit for it when the reader comes back for more.
	handedOut uint32
	// unconfirmed is what has been sent, and has had no credit yet.
	unconfirmed uint32

	closed, peerEnded, peerClosed bool
}

// take applies one of the peer's frames.
func (s *Stream) take(k kind, value uint32, data []byte) error {
	switch k {
	case kindData:
		if s.peerEnded || s.arrived.Len()+len(data) > window {
			return fmt.Errorf("%w: more data than a stream may hold", ErrMalformed)
		}
		s.arrived.Write(data)
	case kindCredit:
		if value > s.unconfirmed {
			return fmt.Errorf("%w: credit for data that was not sent", ErrMalformed)
		}
		s.unconfirmed -= value
	default:
		s.peerEnded = true
		s.peerClosed = s.peerClosed || k == kindClose
	}
	return nil
}

// Read returns io.EOF once the peer has ended or closed the stream, and all its data has been read.
func (s *Stream) Read(buffer []byte) (int, error) {
	s.confirm()
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	for {
		switch {
		case s.closed:
			return 0, net.ErrClosed
		case s.arrived.Len() > 0:
			n, _ := s.arrived.Read(buffer)
			s.handedOut += uint32(n)
			return n, nil
		case s.peerEnded:
			return 0, io.EOF
		case s.session.failure != nil:
			return 0, s.session.failure
		}
		s.changed.Wait()
	}
}

func (s *Stream) confirm() {
	s.changed.L.Lock()
	credit := s.handedOut
	s.handedOut = 0
	s.changed.L.Unlock()
	if credit > 0 {
		_ = s.session.send(kindCredit, s.id, credit, nil) // Read notices a failed session
	}
}

// Write waits while the peer's reader is a window behind.
func (s *Stream) Write(data []byte) (int, error) {
	written := 0
	for written < len(data) {
		chunk := data[written:min(len(data), written+maxData)]
		size := uint32(len(chunk))
		if err := s.reserve(size, window); err != nil {
			return written, err
		}
		if err := s.session.send(kindData, s.id, size, chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// Flush waits until the peer's reader has taken all that was written, and has come back for more.
func (s *Stream) Flush() error { return s.reserve(0, 0) }

// reserve waits until size more bytes can be unconfirmed within the limit, and counts them.
func (s *Stream) reserve(size, limit uint32) error {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	for {
		switch {
		case s.session.failure != nil:
			return s.session.failure
		case s.closed, s.peerClosed:
			return io.ErrClosedPipe
		case s.unconfirmed+size <= limit:
			s.unconfirmed += size
			return nil
		}
		s.changed.Wait()
	}
}

// CloseWrite tells the peer that no more data follows.
func (s *Stream) CloseWrite() error { return s.session.send(kindEnd, s.id, 0, nil) }

// Close frees the stream. The peer can still read what was written, and its writes fail.
func (s *Stream) Close() error {
	s.changed.L.Lock()
	wasClosed := s.closed
	s.closed = true
	delete(s.session.streams, s.id)
	s.changed.Broadcast()
	s.changed.L.Unlock()
	if wasClosed {
		return nil
	}
	return s.session.send(kindClose, s.id, 0, nil)
}
