// Package localsocket accepts connections on a Unix socket, and checks who is
// at the other end of one.
package localsocket

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// acceptRetry is the pause after an accept that failed for lack of descriptors
// or memory. The connection waits in the listener's queue meanwhile.
const acceptRetry = 10 * time.Millisecond

// Each yields a listener's connections until the listener is closed.
func Each(listener *net.UnixListener) iter.Seq[*net.UnixConn] {
	return func(yield func(*net.UnixConn) bool) {
		for {
			conn, err := listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				time.Sleep(acceptRetry)
				continue
			}
			if !yield(conn) {
				return
			}
		}
	}
}

// Announce listens at an address and hangs up on every caller, who learns only that this process is there.
func Announce(address string) (io.Closer, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	if err != nil {
		return nil, err
	}
	go func() {
		for conn := range Each(listener) {
			conn.Close()
		}
	}()
	return listener, nil
}

// OtherUserError says that the peer of a connection belongs to another user.
type OtherUserError struct {
	PID, UID int
}

func (e *OtherUserError) Error() string {
	return fmt.Sprintf("process %d belongs to user %d", e.PID, e.UID)
}

// CheckSameUser returns nil only if the peer has this process's effective uid.
// An abstract socket has no permissions, so both of its ends must call this.
// If the peer is known to be someone else, the error is an *OtherUserError.
func CheckSameUser(conn *net.UnixConn) error { return checkUser(conn, os.Geteuid()) }

func checkUser(conn *net.UnixConn, uid int) error {
	peer, err := Peer(conn)
	if err != nil {
		return err
	}
	if int(peer.Uid) != uid {
		return &OtherUserError{PID: int(peer.Pid), UID: int(peer.Uid)}
	}
	return nil
}

// Peer identifies the process at the other end, as this one sees it.
func Peer(conn *net.UnixConn) (*unix.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) {
		peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(err, peerErr); err != nil {
		return nil, fmt.Errorf("identify the socket's peer: %w", err)
	}
	return peer, nil
}
