package seccomp

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

var notify = bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}

// ExecTrap returns a second filter, which refuses nothing. It has a Listener told of each
// exec, and of each request for another listener, which the kernel will refuse.
func ExecTrap() ([]unix.SockFilter, error) { return execTrapFor(runtime.GOARCH) }

func execTrapFor(goarch string) ([]unix.SockFilter, error) {
	program := []bpf.Instruction{load(offsetArch)}
	for _, convention := range abis[goarch] {
		program = append(program, when(convention.arch, convention.traps()...)...)
	}
	raw, err := bpf.Assemble(append(program, allow))
	if err != nil {
		return nil, fmt.Errorf("assemble the filter for programs: %w", err)
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, step := range raw {
		filter[i] = unix.SockFilter{Code: step.Op, Jt: step.Jt, Jf: step.Jf, K: step.K}
	}
	return filter, nil
}

func (a abi) traps() []bpf.Instruction {
	rules := []bpf.Instruction{load(offsetNumber)}
	rules = append(rules, when(a.execve, notify)...)
	rules = append(rules, when(a.execveat, notify)...)
	wantsListener := bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, SkipFalse: 1}
	rules = append(rules, when(a.seccomp, load(offsetArg1), wantsListener, notify, allow)...)
	return append(rules, allow)
}

// Call is a trapped system call, whose thread waits.
type Call struct {
	// Thread is the caller's id, as this process sees it.
	Thread       int
	notification notification
}

// notification is struct seccomp_notif.
type notification struct {
	id           uint64
	pid, _       uint32
	number, arch uint32
	_            uint64 // the instruction pointer
	args         [6]uint64
}

// Exec holds the arguments of execve or execveat.
type Exec struct {
	// Dir is the descriptor at which a relative path starts, or AT_FDCWD.
	Dir int
	// Path and Args are addresses in the caller.
	Path, Args  uint64
	PointerSize int
}

// Exec returns false for a request for a listener.
func (c Call) Exec() (Exec, bool) {
	const arch64Bit = 0x80000000
	n := c.notification
	pointerSize := 8
	if n.arch&arch64Bit == 0 {
		pointerSize = 4
		for i, arg := range n.args {
			n.args[i] = uint64(uint32(arg)) // the kernel ignores the upper half
		}
	}
	for _, convention := range abis[runtime.GOARCH] {
		switch {
		case convention.arch != n.arch:
		case n.number == convention.execve:
			return Exec{Dir: unix.AT_FDCWD, Path: n.args[0], Args: n.args[1], PointerSize: pointerSize}, true
		case n.number == convention.execveat:
			return Exec{Dir: int(int32(n.args[0])), Path: n.args[1], Args: n.args[2], PointerSize: pointerSize}, true
		}
	}
	return Exec{}, false
}

// Listener is the supervisor's end of ExecTrap.
type Listener struct{ fd int }

// NewListener takes a file that must stay open while the Listener is used.
func NewListener(file *os.File) Listener {
	l := Listener{fd: int(file.Fd())}
	// Since Linux 6.6, this hands the caller's processor to the listener and back. It only saves time.
	_ = unix.IoctlSetInt(l.fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return l
}

// Calls yields each call, until no process has the filter.
func (l Listener) Calls() iter.Seq[Call] {
	return func(yield func(Call) bool) {
		for l.await() {
			var n notification
			// This fails if a signal has interrupted the call meanwhile.
			err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n))
			if err == nil && !yield(Call{Thread: int(n.pid), notification: n}) {
				return
			}
		}
	}
}

// await is needed because older kernels let a receive wait for ever once the last process has gone.
func (l Listener) await() bool {
	for {
		sources := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}
		_, err := unix.Poll(sources, -1)
		switch {
		case sources[0].Revents&unix.POLLIN != 0:
			return true
		case sources[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0, err != nil && !errors.Is(err, unix.EINTR):
			return false
		}
	}
}

// IsWaiting reports whether the call's thread still waits for its answer.
func (l Listener) IsWaiting(c Call) bool {
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.notification.id)) == nil
}

// Continue lets the kernel carry the call out.
func (l Listener) Continue(c Call) {
	response := struct { // struct seccomp_notif_resp
		id       uint64
		_        int64
		_, flags uint32
	}{id: c.notification.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	_ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // it fails if the thread has been killed
}

func (l Listener) ioctl(request uintptr, argument unsafe.Pointer) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(argument))
		if errno == 0 {
			return nil
		}
		if errno != unix.EINTR {
			return errno
		}
	}
}
