package boxinit

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// listen puts a seccomp filter on the calling thread alone, and keeps the calling goroutine
// there. Every process that the goroutine starts inherits the filter, and has the same listener.
func listen(supervisor *conn, filter []unix.SockFilter) error {
	runtime.LockOSThread()
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: unsafe.SliceData(filter)}
	install := func(flags uintptr) (uintptr, unix.Errno) {
		listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
		return listener, errno
	}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	// Since Linux 5.19, a call that the supervisor has received can be shielded from signals.
	listener, errno := install(flags | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errno == unix.EINVAL {
		listener, errno = install(flags)
	}
	if errno != 0 {
		return supervisor.Send(Report{Kind: Listening, Error: os.NewSyscallError("seccomp", errno).Error()})
	}
	defer unix.Close(int(listener))
	return supervisor.Send(Report{Kind: Listening}, int(listener))
}
