package boxinit

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// everyProcess is the pid by which init signals all the others.
const everyProcess = -1

// The task must not end init with a signal. The kernel sees to that for process 1
// only where it has no handler, and Go installs one for nearly every signal. The
// two functions below disarm those handlers, and the task inherits neither change.

// dropEndingSignals deals with the signals that ask a process to end.
func dropEndingSignals() {
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT)
}

// dropCrashSignals deals with the signals that Go takes for a crash of its own.
// Notify is not enough for one that is sent with sigqueue. A real crash still ends
// init afterwards, but without a traceback, so this is done just before the task starts.
func dropCrashSignals() error {
	for _, sig := range []syscall.Signal{unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS} {
		if err := ignoreInKernel(sig); err != nil {
			return err
		}
	}
	return nil
}

// ignoreInKernel has the kernel drop a signal. Go still counts the signal as one
// that it handles, and so resets it to its default in a child.
func ignoreInKernel(sig syscall.Signal) error {
	const sigIgn, maskSize = 1, 8
	action := struct{ handler, flags, restorer, mask uint64 }{handler: sigIgn}
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("rt_sigaction", errno)
	}
	return nil
}

// signal delivers as a terminal or a service manager would. A terminal's signals
// go to the whole foreground job, and a service manager's to the main process.
func (p *process) signal(sig syscall.Signal) {
	target := -p.pid
	switch sig {
	case unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2:
		target = p.pid
	}
	if unix.Kill(target, sig) != nil {
		_ = unix.Kill(p.pid, sig) // it has left its group, or just ended
	}
}
