// Package alarm is a timer that holds even if the process is suspended, as by Ctrl-Z.
package alarm

import (
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// After calls ring once the delay has passed. The kernel sends this process SIGCONT
// at that time. When cancel returns, ring has either returned or will not be called.
func After(delay time.Duration, ring func()) (cancel func(), err error) {
	rung := make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		defer close(rung)
		ring()
	})
	// This is set second, so the process never wakes too early to find its timer due.
	id, err := wakeAfter(delay)
	if err != nil {
		timer.Stop()
		return nil, err
	}
	return sync.OnceFunc(func() {
		_, _, _ = unix.Syscall(unix.SYS_TIMER_DELETE, uintptr(id), 0, 0) // the id is valid
		if !timer.Stop() {
			<-rung
		}
	}), nil
}

// sigevent is the kernel's struct, whose zero value for notify means "send the signal".
type sigevent struct {
	_      uint64
	signal int32
	_      [13]int32
}

// wakeAfter returns the id of a POSIX timer.
func wakeAfter(delay time.Duration) (id int32, err error) {
	event := sigevent{signal: int32(unix.SIGCONT)}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&id)))
	if errno != 0 {
		return 0, os.NewSyscallError("timer_create", errno)
	}
	// It repeats, since the process may be suspended again before it has acted.
	times := unix.ItimerSpec{Value: unix.NsecToTimespec(delay.Nanoseconds()), Interval: unix.Timespec{Sec: 1}}
	_, _, errno = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(id), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	if errno != 0 {
		return 0, os.NewSyscallError("timer_settime", errno)
	}
	return id, nil
}
