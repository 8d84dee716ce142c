// Package seccomp builds the box's system call filter. It closes the few ways
// round the namespaces and allows the rest, so that tools keep working.
package seccomp

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// abi holds one calling convention's system call numbers.
type abi struct {
	arch               uint32
	socket, socketpair uint32
	ioctl              uint32
	// These three are for ExecTrap.
	execve, execveat, seccomp uint32
	// socketcall, where there is one, hides its arguments from the filter.
	socketcall uint32
	keyring    [3]uint32 // add_key, request_key, keyctl
}

// abis lists, for each GOARCH, the conventions that its kernel accepts.
var abis = map[string][]abi{
	"amd64": {
		{
			arch: unix.AUDIT_ARCH_X86_64, socket: 41, socketpair: 53, ioctl: 16, keyring: [3]uint32{248, 249, 250},
			execve: 59, execveat: 322, seccomp: 317,
		},
		{
			arch: unix.AUDIT_ARCH_I386, socket: 359, socketpair: 360, ioctl: 54, socketcall: 102, keyring: [3]uint32{286, 287, 288},
			execve: 11, execveat: 358, seccomp: 354,
		},
	},
	"arm64": {
		{
			arch: unix.AUDIT_ARCH_AARCH64, socket: 198, socketpair: 199, ioctl: 29, keyring: [3]uint32{217, 218, 219},
			execve: 221, execveat: 281, seccomp: 277,
		},
		{
			arch: unix.AUDIT_ARCH_ARM, socket: 281, socketpair: 288, ioctl: 54, keyring: [3]uint32{309, 310, 311},
			execve: 11, execveat: 387, seccomp: 383,
		},
	},
}

// Offsets in struct seccomp_data. Only an argument's low half is read, because
// the kernel reads no more of the arguments that the filter looks at.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArg0   = 16
	offsetArg1   = 24
)

// These calls have the same numbers on every architecture.
const (
	ioUringSetup    = 425
	ioUringEnter    = 426
	ioUringRegister = 427
)

// The first argument of socketcall says which call is meant.
const (
	socketcallSocket = 1
	socketcallPair   = 8
)

// x32Bit marks the calls of the x32 convention, which has x86-64's arch but other numbers.
const x32Bit = 0x40000000

var (
	allow  = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	refuse = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	kill   = bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}
)

// Filter returns the program for this machine, in the form that bwrap reads.
func Filter() ([]byte, error) { return filterFor(runtime.GOARCH) }

func filterFor(goarch string) ([]byte, error) {
	conventions, ok := abis[goarch]
	if !ok {
		return nil, fmt.Errorf("there is no seccomp filter for %s; Postern runs on amd64 and arm64", goarch)
	}
	program := []bpf.Instruction{load(offsetArch)}
	for _, convention := range conventions {
		program = append(program, when(convention.arch, convention.rules()...)...)
	}
	program = append(program, kill)
	raw, err := bpf.Assemble(program)
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}

// rules decides every call of one convention.
func (a abi) rules() []bpf.Instruction {
	rules := []bpf.Instruction{
		load(offsetNumber),
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: x32Bit, SkipFalse: 1},
		refuse,
	}
	onCall := func(number uint32, body ...bpf.Instruction) {
		rules = append(rules, when(number, body...)...)
	}
	// The keyring has no namespace.
	for _, number := range a.keyring {
		onCall(number, refuse)
	}
	// io_uring makes sockets without passing this filter.
	for _, number := range []uint32{ioUringSetup, ioUringEnter, ioUringRegister} {
		onCall(number, refuse)
	}
	// Other families, vsock above all, ignore the network namespace.
	families := allowOnly(offsetArg0, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	onCall(a.socket, families...)
	onCall(a.socketpair, families...)
	// These two requests can type into a terminal.
	onCall(a.ioctl, refuseOnly(offsetArg1, unix.TIOCSTI, unix.TIOCLINUX)...)
	if a.socketcall != 0 {
		onCall(a.socketcall, refuseOnly(offsetArg0, socketcallSocket, socketcallPair)...)
	}
	return append(rules, allow)
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

// when runs body, which must end in a return, if the loaded value is value.
func when(value uint32, body ...bpf.Instruction) []bpf.Instruction {
	test := bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(len(body))}
	return append([]bpf.Instruction{test}, body...)
}

// allowOnly refuses a call unless the argument at offset has one of the values.
func allowOnly(offset uint32, values ...uint32) []bpf.Instruction {
	return append(returnIfAmong(offset, values, allow), refuse)
}

// refuseOnly allows a call unless the argument at offset has one of the values.
func refuseOnly(offset uint32, values ...uint32) []bpf.Instruction {
	return append(returnIfAmong(offset, values, refuse), allow)
}

func returnIfAmong(offset uint32, values []uint32, verdict bpf.RetConstant) []bpf.Instruction {
	steps := []bpf.Instruction{load(offset)}
	for _, value := range values {
		steps = append(steps, when(value, verdict)...)
	}
	return steps
}
