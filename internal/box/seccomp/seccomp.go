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
	// socketcall, where there is one, hides its arguments from the filter.
	socketcall uint32
	keyring    [3]uint32 // add_key, request_key, keyctl
}

var abis = map[string][]abi{
	"amd64": {
		{arch: unix.AUDIT_ARCH_X86_64, socket: 41, socketpair: 53, ioctl: 16, keyring: [3]uint32{248, 249, 250}},
		{arch: unix.AUDIT_ARCH_I386, socket: 359, socketpair: 360, ioctl: 54, socketcall: 102, keyring: [3]uint32{286, 287, 288}},
	},
	"arm64": {
		{arch: unix.AUDIT_ARCH_AARCH64, socket: 198, socketpair: 199, ioctl: 29, keyring: [3]uint32{217, 218, 219}},
		{arch: unix.AUDIT_ARCH_ARM, socket: 281, socketpair: 288, ioctl: 54, keyring: [3]uint32{309, 310, 311}},
	},
}

const (
	// Offsets in struct seccomp_data. Only an argument's low half is read,
	// because the kernel reads no more of these.
	offsetNumber, offsetArch, offsetArg0, offsetArg1 = 0, 4, 16, 24

	x32Bit                                      = 0x40000000
	socketcallSocket, socketcallPair            = 1, 8
	ioUringSetup, ioUringEnter, ioUringRegister = 425, 426, 427 // the same on every architecture
)

var (
	allow  = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	refuse = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
)

// Filter returns the program for this machine, in the form that bwrap reads.
func Filter() ([]byte, error) {
	conventions, ok := abis[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("there is no seccomp filter for %s; Postern runs on amd64 and arm64", runtime.GOARCH)
	}
	raw, err := bpf.Assemble(program(conventions))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}

func program(conventions []abi) []bpf.Instruction {
	p := []bpf.Instruction{load(offsetArch)}
	for _, a := range conventions {
		p = append(p, when(a.arch, a.rules()...)...)
	}
	return append(p, bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS})
}

func (a abi) rules() []bpf.Instruction {
	p := []bpf.Instruction{load(offsetNumber), bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: x32Bit, SkipFalse: 1}, refuse}
	// io_uring makes sockets without passing this filter; the keyring has no namespace.
	for _, number := range append(a.keyring[:], ioUringSetup, ioUringEnter, ioUringRegister) {
		p = append(p, when(number, refuse)...)
	}
	// Other families, vsock above all, ignore the network namespace.
	families := byArgument(offsetArg0, allow, refuse, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	p = append(p, when(a.socket, families...)...)
	p = append(p, when(a.socketpair, families...)...)
	p = append(p, when(a.ioctl, byArgument(offsetArg1, refuse, allow, unix.TIOCSTI, unix.TIOCLINUX)...)...)
	if a.socketcall != 0 {
		p = append(p, when(a.socketcall, byArgument(offsetArg0, refuse, allow, socketcallSocket, socketcallPair)...)...)
	}
	return append(p, allow)
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

// when runs body, which must end in a return, if the loaded value is value.
func when(value uint32, body ...bpf.Instruction) []bpf.Instruction {
	return append([]bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(len(body))}}, body...)
}

func byArgument(offset uint32, listed, otherwise bpf.RetConstant, values ...uint32) []bpf.Instruction {
	p := []bpf.Instruction{load(offset)}
	for _, value := range values {
		p = append(p, when(value, listed)...)
	}
	return append(p, otherwise)
}
