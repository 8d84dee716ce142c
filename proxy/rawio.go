package proxy

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so they are made without telling Go's scheduler.
// On a local link the kernel delivers a packet within the call that sends it,
// which takes long enough for the scheduler to wake another thread in vain.

func rawRead(fd int, p []byte) (int, error) {
	return rawResult(unix.RawSyscall(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p))))
}

func rawWrite(fd int, p []byte) (int, error) {
	return rawResult(unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p))))
}

func rawSplice(from, to, limit int) (int, error) {
	return rawResult(unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(limit), unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK))
}

func rawResult(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return -1, errno
	}
	return int(n), nil
}
