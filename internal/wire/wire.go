// Package wire carries JSON messages and descriptors between Postern's own
// processes, over a Unix stream socket.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 64 << 20
	maxFiles   = 32
)

// Conn sends Out and receives In. Send is safe for concurrent use; Receive is not.
type Conn[Out, In any] struct {
	socket *net.UnixConn
	sendMu sync.Mutex
}

// New wraps a connected socket.
func New[Out, In any](socket *net.UnixConn) *Conn[Out, In] { return &Conn[Out, In]{socket: socket} }

// Pair returns a socket, and its peer as a file for a child process.
func Pair() (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	peer := os.NewFile(uintptr(fds[1]), "peer")
	socket, err := Inherit(fds[0])
	if err != nil {
		peer.Close()
		return nil, nil, err
	}
	return socket, peer, nil
}

// Inherit takes over the descriptor of a Unix socket.
func Inherit(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "control")
	defer file.Close()
	conn, err := net.FileConn(file)
	socket, ok := conn.(*net.UnixConn)
	if err != nil || !ok {
		return nil, fmt.Errorf("descriptor %d is not a control socket; only Postern starts this process", fd)
	}
	return socket, nil
}

// Send sends one message, with copies of the descriptors.
func (c *Conn[Out, In]) Send(message Out, fds ...int) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	n, _, err := c.socket.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = c.socket.Write(frame[n:])
	}
	return err
}

// Receive returns the next message and its files, which the caller closes.
// The error wraps io.EOF when the peer has gone.
func (c *Conn[Out, In]) Receive() (In, []*os.File, error) {
	var message In
	var header [4]byte
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, rightsLength, flags, _, err := c.socket.ReadMsgUnix(header[:], rights)
	if err != nil {
		return message, nil, err
	}
	files := parseRights(rights[:rightsLength])
	if flags&unix.MSG_CTRUNC != 0 {
		err = errors.New("too many open files to receive more")
	} else if _, err = io.ReadFull(c.socket, header[n:]); err == nil {
		err = c.readBody(binary.BigEndian.Uint32(header[:]), &message)
	}
	if err != nil {
		CloseAll(files)
		return message, nil, err
	}
	return message, files, nil
}

func (c *Conn[Out, In]) readBody(length uint32, message *In) error {
	if length > maxMessage {
		return errors.New("a control message is too large")
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

// Close closes the socket.
func (c *Conn[Out, In]) Close() error { return c.socket.Close() }

func parseRights(rights []byte) []*os.File {
	var files []*os.File
	messages, _ := unix.ParseSocketControlMessage(rights) // the kernel wrote them
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

// CloseAll closes each file.
func CloseAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
