package shim

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/postern/postern/internal/tier/attend"
)

// extraDescriptors returns the inherited descriptors past the standard streams. It leaves out
// folders, which would lead into the caller's files. A lock on one lasts, since the shim holds it.
func extraDescriptors() ([]int, error) {
	entries, err := os.ReadDir("/proc/self/fd")
	var extra []int
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name()) // the kernel wrote it
		flags, closedErr := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		isInherited := fd > unix.Stderr && closedErr == nil && flags&unix.FD_CLOEXEC == 0
		var info unix.Stat_t
		if isInherited && unix.Fstat(fd, &info) == nil && info.Mode&unix.S_IFMT != unix.S_IFDIR {
			extra = append(extra, fd)
		}
	}
	return extra, err
}

// letGo drops the shim's copies of what the tool has inherited, so that the other end of
// a pipe sees it when the tool closes its own. The shim still needs stderr and the terminal.
func letGo(extra []int) {
	for _, fd := range extra {
		if !term.IsTerminal(fd) {
			unix.Close(fd)
		}
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return // the streams close when the tool ends
	}
	defer null.Close()
	for _, fd := range []int{unix.Stdin, unix.Stdout} {
		if !term.IsTerminal(fd) {
			_ = unix.Dup3(int(null.Fd()), fd, 0) // both are open
		}
	}
}

// catchSignals adds those that Go would drop or take for a crash to the ones that any Client passes on.
func catchSignals() chan os.Signal {
	caught := attend.CatchSignals()
	attend.CatchJobControl(caught)
	signal.Notify(caught, unix.SIGABRT, unix.SIGALRM, unix.SIGPIPE, unix.SIGXCPU, unix.SIGXFSZ, unix.SIGVTALRM, unix.SIGPWR,
		unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGSEGV, unix.SIGSYS, unix.SIGTRAP)
	return caught
}

// openJobserver turns the named pipe of make 4.4's jobserver, which is in the caller's /tmp, into descriptors.
func openJobserver() error {
	const option = "--jobserver-auth="
	flags := os.Getenv("MAKEFLAGS")
	_, rest, _ := strings.Cut(flags, option+"fifo:")
	path, _, _ := strings.Cut(rest, " ")
	var ends [2]int
	for i := range ends {
		fd, err := unix.Open(path, unix.O_RDWR, 0)
		if err != nil {
			return nil //nolint:nilerr // there is none, or the tool finds it gone as it would outside
		}
		ends[i] = fd
	}
	return os.Setenv("MAKEFLAGS", strings.ReplaceAll(flags, option+"fifo:"+path, fmt.Sprintf("%s%d,%d", option, ends[0], ends[1])))
}

// exitAs ends this process as the tool's has ended, so that its parent sees the same.
func exitAs(outcome attend.Outcome) {
	if outcome.Interrupted {
		attend.PassOnInterrupt()
	}
	if outcome.Signal != 0 {
		// Go's own handlers would print a traceback for some signals, and drop others.
		const maskSize = 8
		var byDefault struct{ handler, flags, restorer, mask uint64 }
		runtime.LockOSThread()
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // a core of the shim would mislead
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(outcome.Signal), uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0)
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), outcome.Signal) // the status below says as much
	}
	os.Exit(outcome.Status)
}
