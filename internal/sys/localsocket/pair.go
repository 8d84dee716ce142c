package localsocket

import (
	"os"

	"golang.org/x/sys/unix"
)

// Pair returns the two ends of a new Unix stream socket. Ours takes deadlines,
// and theirs is for another process.
func Pair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(fds[0], true) // cannot fail on a fresh socket
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "peer"), nil
}
