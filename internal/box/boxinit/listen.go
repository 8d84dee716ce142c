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
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return supervisor.Send(Report{Kind: Listening, Error: os.NewSyscallError("seccomp", errno).Error()})
	}
	defer unix.Close(int(listener))
	return supervisor.Send(Report{Kind: Listening}, int(listener))
}
