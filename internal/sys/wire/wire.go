// Package wire carries JSON messages and descriptors between Postern's own
// processes, over a Unix stream socket.
package wire

import (
	"cmp"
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
	maxMessage = 64 << 20
	maxFiles   = 32
)

// Socket is a connected Unix stream socket: a *net.UnixConn, or a non-blocking
// *os.File. This package does without net; see cmd/postern/early/asinit.
type Socket interface {
	io.ReadWriteCloser
	syscall.Conn
}

// Conn sends Out and receives In. Send is safe for concurrent use; Receive is not.
type Conn[Out, In any] struct {
	socket Socket
	sendMu sync.Mutex
	warmed bool
}

// New wraps a socket.
func New[Out, In any](socket Socket) *Conn[Out, In] { return &Conn[Out, In]{socket: socket} }

// Inherit takes over the descriptor of a Unix socket.
func Inherit(fd int) (*os.File, error) {
	if domain, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || domain != unix.AF_UNIX {
		return nil, fmt.Errorf("descriptor %d is not a control socket; only Postern starts this process", fd)
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "control"), nil
}

// whenReady repeats a non-blocking call until it is done. wait is a RawConn's Read or Write.
func whenReady(socket Socket, wait func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = wait(raw, func(fd uintptr) bool {
		for result = unix.EINTR; errors.Is(result, unix.EINTR); {
			result = call(int(fd))
		}
		return !errors.Is(result, unix.EAGAIN)
	})
	return cmp.Or(err, os.NewSyscallError("control socket", result))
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
	var n int
	err = whenReady(c.socket, syscall.RawConn.Write, func(fd int) (err error) {
		n, err = unix.SendmsgN(fd, frame, rights, nil, unix.MSG_NOSIGNAL)
		return err
	})
	if err == nil && n < len(frame) {
		_, err = c.socket.Write(frame[n:])
	}
	return err
}

// Receive returns the next message and its files, which the caller closes.
// The error wraps io.EOF when the peer has gone.
func (c *Conn[Out, In]) Receive() (In, []*os.File, error) {
	c.warm()
	var message In
	var header [4]byte
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	var n, rightsLength, flags int
	err := whenReady(c.socket, syscall.RawConn.Read, func(fd int) (err error) {
		n, rightsLength, flags, _, err = unix.Recvmsg(fd, header[:], rights, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err == nil && n == 0 {
		err = io.EOF
	}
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

// warm has encoding/json study both types before the first wait, and not after it.
func (c *Conn[Out, In]) warm() {
	if !c.warmed {
		c.warmed = true
		_, _ = json.Marshal(new(In))
		_, _ = json.Marshal(new(Out))
	}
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
