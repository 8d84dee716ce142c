// Package spawn makes the sockets that another process of Postern's inherits.
package spawn

import (
	"os"
	"syscall"
)

// SocketPair returns a Unix stream socket that takes deadlines, and its peer for another process.
func SocketPair() (ours, theirs *os.File, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	_ = syscall.SetNonblock(fds[0], true) // cannot fail on a fresh socket
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "peer"), nil
}
