// Package mux carries many streams over the one port between the host and a guest.
//
// The guest is untrusted, so only the host opens streams, and no frame that arrives makes
// the receiver send, wait or start a goroutine. A stream holds at most one window of data.
// The usual libraries let either side open streams, and answer each ping as it comes.
package mux

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	// A frame starts with its kind, its stream's number and a value, the last two in four bytes each.
	headerSize = 9
	maxData    = 32<<10 - headerSize
	// window is how much a stream may have sent that its reader has not dealt with.
	window = 256 << 10
	// maxGroup bounds the streams that are opened together.
	maxGroup = 8
)

type kind byte

const (
	kindOpen   kind = iota + 1 // opens as many streams as the value says, numbered from this one
	kindData                   // as many bytes as the value says follow
	kindCredit                 // the reader has dealt with as many bytes as the value says
	kindEnd                    // no more data follows
	kindClose                  // as kindEnd, and no more is read either
)

// ErrMalformed says that the peer broke the rules of the protocol.
var ErrMalformed = errors.New("malformed message")

// Session is one end of the port.
type Session struct {
	port io.ReadWriteCloser
	// accept is nil on the host.
	accept func([]*Stream)

	sendMu sync.Mutex
	frame  []byte

	mu      sync.Mutex
	streams map[uint32]*Stream
	nextID  uint32
	failure error
	done    chan struct{}
}

// Host takes over the host's end of a port.
func Host(port io.ReadWriteCloser) *Session { return Guest(port, nil) }

// Guest takes over the guest's end. It calls accept in a new goroutine for each group of streams that the host opens.
func Guest(port io.ReadWriteCloser, accept func([]*Stream)) *Session {
	s := &Session{port: port, accept: accept, streams: make(map[uint32]*Stream), done: make(chan struct{})}
	go func() { s.Fail(s.receive()) }()
	return s
}

// Open opens a group of streams.
func (s *Session) Open(count int) ([]*Stream, error) {
	s.mu.Lock()
	first := s.nextID
	s.nextID += uint32(count)
	s.mu.Unlock()
	group := s.register(first, uint32(count))
	if err := s.send(kindOpen, first, uint32(count), nil); err != nil {
		return nil, err
	}
	return group, nil
}

func (s *Session) register(first, count uint32) []*Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	var group []*Stream
	for i := range count {
		stream := &Stream{session: s, id: first + i, changed: sync.NewCond(&s.mu)}
		s.streams[stream.id] = stream
		group = append(group, stream)
	}
	return group
}

// Fail ends the session and all its streams. The first cause is the one that counts.
func (s *Session) Fail(cause error) {
	s.mu.Lock()
	isFirst := s.failure == nil
	if isFirst {
		s.failure = cause
		close(s.done)
	}
	for _, stream := range s.streams {
		stream.changed.Broadcast()
	}
	s.mu.Unlock()
	if isFirst {
		s.port.Close()
	}
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err says why the session has ended. It is nil until then.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

func (s *Session) send(k kind, id, value uint32, data []byte) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.frame = append(s.frame[:0], byte(k))
	s.frame = binary.BigEndian.AppendUint32(s.frame, id)
	s.frame = binary.BigEndian.AppendUint32(s.frame, value)
	s.frame = append(s.frame, data...)
	if _, err := s.port.Write(s.frame); err != nil {
		s.Fail(ErrLost)
	}
	return s.Err()
}

// ErrLost says that the port's other end has gone.
var ErrLost = errors.New("the connection to the guest was lost")

// receive reads frames until the session must end, and says why.
func (s *Session) receive() error {
	reader := bufio.NewReaderSize(s.port, 2*maxData)
	buffer := make([]byte, maxData)
	for {
		header := buffer[:headerSize]
		if _, err := io.ReadFull(reader, header); err != nil {
			return ErrLost
		}
		k, id, value := kind(header[0]), binary.BigEndian.Uint32(header[1:]), binary.BigEndian.Uint32(header[5:])
		var err error
		switch {
		case k == kindOpen && s.accept != nil && value > 0 && value <= maxGroup:
			go s.accept(s.register(id, value))
		case k == kindData && value <= maxData:
			if _, err := io.ReadFull(reader, buffer[:value]); err != nil {
				return ErrLost
			}
			err = s.deliver(k, id, value, buffer[:value])
		case k == kindCredit, k == kindEnd, k == kindClose:
			err = s.deliver(k, id, value, nil)
		default:
			err = fmt.Errorf("%w: a frame of kind %d with the value %d", ErrMalformed, k, value)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Session) deliver(k kind, id, value uint32, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := s.streams[id]
	if stream == nil {
		return nil // it was closed while the frame was on its way
	}
	defer stream.changed.Broadcast()
	return stream.take(k, value, data)
}
