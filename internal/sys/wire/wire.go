// Package wire carries JSON messages and descriptors between Postern's own
// processes, over a Unix stream socket.
//
// A message is its length, in four bytes with the highest first, and then its
// JSON. Its descriptors come with its first byte. A keeper of another release
// may be at the other end, so this framing must not change.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	headerSize = 4
	maxMessage = 64 << 20
	// MaxFiles is how many descriptors one message can carry.
	MaxFiles = 32
)

var errTooLarge = errors.New("a control message is too large")

// Socket is a connected Unix stream socket: a *net.UnixConn or an *os.File.
type Socket interface {
	io.ReadWriteCloser
	syscall.Conn
}

// Conn sends Out and receives In. Send is safe for concurrent use; Receive is not.
type Conn[Out, In any] struct {
	socket Socket
	sendMu sync.Mutex
	// limit is the size of the largest message that Receive takes.
	limit uint32
}

// New wraps a socket.
func New[Out, In any](socket Socket) *Conn[Out, In] { return NewBounded[Out, In](socket, maxMessage) }

// NewBounded is New for a peer that is not trusted with memory. Receive fails on a message of more than limit bytes.
func NewBounded[Out, In any](socket Socket, limit uint32) *Conn[Out, In] {
	return &Conn[Out, In]{socket: socket, limit: limit}
}

// Inherit takes over the descriptor of a Unix socket.
func Inherit(fd int) (*os.File, error) {
	domain, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil || domain != unix.AF_UNIX {
		return nil, fmt.Errorf("descriptor %d is not a control socket; only Postern starts this process", fd)
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "control"), nil
}

// Send sends one message, with copies of the descriptors.
func (c *Conn[Out, In]) Send(message Out, fds ...int) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(body) > maxMessage || len(fds) > MaxFiles {
		return errTooLarge
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(len(body)))
	frame = append(frame, body...)
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	sent, err := writeWithFiles(c.socket, frame, fds)
	if err == nil && sent < len(frame) {
		_, err = c.socket.Write(frame[sent:])
	}
	return err
}

// Receive returns the next message and its files, which the caller closes.
// The error is io.EOF if the peer has gone, even in the middle of a message.
func (c *Conn[Out, In]) Receive() (In, []*os.File, error) {
	var message In
	var header [headerSize]byte
	received, files, err := readWithFiles(c.socket, header[:])
	if err == nil {
		_, err = io.ReadFull(c.socket, header[received:])
	}
	if err == nil {
		err = c.readBody(binary.BigEndian.Uint32(header[:]), &message)
	}
	// The kernel reports a reset if the peer left something unread.
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, unix.ECONNRESET) {
		err = io.EOF
	}
	if err != nil {
		CloseAll(files)
		return message, nil, err
	}
	return message, files, nil
}

func (c *Conn[Out, In]) readBody(length uint32, message *In) error {
	if length > c.limit {
		return errTooLarge
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

// Close closes the socket.
func (c *Conn[Out, In]) Close() error { return c.socket.Close() }

// IsGone reports whether an error of Send or Receive says that the connection has ended.
func IsGone(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}
