package seccomp

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	allowed = unix.SECCOMP_RET_ALLOW
	refused = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	killed  = unix.SECCOMP_RET_KILL_PROCESS
)

// machine runs a filter as the kernel would for the calls of one convention.
type machine struct {
	t    *testing.T
	vm   *bpf.VM
	arch uint32
	// numbers holds every call of the convention, by its name in capitals.
	numbers map[string]uint32
}

func loadFilter(t *testing.T, goarch string) *bpf.VM {
	filter, err := filterFor(goarch)
	if err != nil {
		t.Fatal(err)
	}
	raw := make([]bpf.RawInstruction, len(filter)/unix.SizeofSockFilter)
	if _, err := binary.Decode(filter, binary.NativeEndian, raw); err != nil {
		t.Fatal(err)
	}
	program, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return vm
}

// callNumbers reads x/sys's table for a GOARCH, which is generated from the kernel's headers.
// So the numbers of all four conventions are checked on any machine.
func callNumbers(t *testing.T, goarch string) map[string]uint32 {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		t.Fatal(err)
	}
	table, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "zsysnum_linux_"+goarch+".go"))
	if err != nil {
		t.Fatal(err)
	}
	numbers := make(map[string]uint32)
	for _, match := range regexp.MustCompile(`SYS_(\w+) += (\d+)`).FindAllStringSubmatch(string(table), -1) {
		number, _ := strconv.ParseUint(match[2], 10, 32)
		numbers[match[1]] = uint32(number)
	}
	return numbers
}

func eachConvention(t *testing.T, test func(m machine)) {
	for _, c := range []struct {
		kernel, program string
		arch            uint32
	}{
		{"amd64", "amd64", unix.AUDIT_ARCH_X86_64},
		{"amd64", "386", unix.AUDIT_ARCH_I386},
		{"arm64", "arm64", unix.AUDIT_ARCH_AARCH64},
		{"arm64", "arm", unix.AUDIT_ARCH_ARM},
	} {
		t.Run(c.program, func(t *testing.T) {
			test(machine{t: t, vm: loadFilter(t, c.kernel), arch: c.arch, numbers: callNumbers(t, c.program)})
		})
	}
}

// run lays out struct seccomp_data as a little-endian kernel does. The bytes of
// each word are swapped, because the VM loads them as it would from a packet.
func (m machine) run(number uint32, args ...uint64) uint32 {
	words := [16]uint32{number, m.arch}
	for i, arg := range args {
		words[4+2*i] = uint32(arg)
		words[5+2*i] = uint32(arg >> 32)
	}
	data, _ := binary.Append(nil, binary.BigEndian, words)
	verdict, err := m.vm.Run(data)
	if err != nil {
		m.t.Fatal(err)
	}
	return uint32(verdict)
}

func (m machine) want(verdict uint32, call string, args ...uint64) {
	m.t.Helper()
	number, ok := m.numbers[call]
	if !ok {
		m.t.Fatalf("there is no call %s", call)
	}
	if got := m.run(number, args...); got != verdict {
		m.t.Errorf("%s%#x gives %#x, want %#x", call, args, got, verdict)
	}
}

// highHalf is ignored by the kernel in an int argument, so it must not hide one.
const highHalf = 1 << 32

func TestOnlyTheKeyringAndIOUringAreRefusedOutright(t *testing.T) {
	eachConvention(t, func(m machine) {
		for _, call := range []string{"ADD_KEY", "REQUEST_KEY", "KEYCTL", "IO_URING_SETUP", "IO_URING_ENTER", "IO_URING_REGISTER"} {
			m.want(refused, call)
			delete(m.numbers, call)
		}
		// These two depend on the family, and have a test of their own.
		delete(m.numbers, "SOCKET")
		delete(m.numbers, "SOCKETPAIR")
		for call := range m.numbers {
			m.want(allowed, call, unix.AF_VSOCK)
		}
	})
}

func TestSocketFamilies(t *testing.T) {
	eachConvention(t, func(m machine) {
		for family := range uint64(unix.AF_MAX + 2) {
			verdict := refused
			switch family {
			case unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK:
				verdict = allowed
			}
			for _, call := range []string{"SOCKET", "SOCKETPAIR"} {
				m.want(verdict, call, family, unix.SOCK_STREAM)
				m.want(verdict, call, family|highHalf, unix.SOCK_STREAM)
			}
		}
	})
}

func TestSocketcallMakesNoSocket(t *testing.T) {
	m := machine{t: t, vm: loadFilter(t, "amd64"), arch: unix.AUDIT_ARCH_I386, numbers: callNumbers(t, "386")}
	const socket, connect, socketpair = 1, 3, 8 // from linux/net.h
	m.want(refused, "SOCKETCALL", socket)
	m.want(refused, "SOCKETCALL", socketpair)
	m.want(allowed, "SOCKETCALL", connect)
}

func TestNothingIsTypedIntoATerminal(t *testing.T) {
	eachConvention(t, func(m machine) {
		m.want(refused, "IOCTL", 0, unix.TIOCSTI)
		m.want(refused, "IOCTL", 0, unix.TIOCSTI|highHalf)
		m.want(refused, "IOCTL", 0, unix.TIOCLINUX)
		m.want(allowed, "IOCTL", unix.TIOCSTI, unix.TIOCGWINSZ)
	})
}

func TestOtherConventionsAreClosed(t *testing.T) {
	m := machine{t: t, vm: loadFilter(t, "amd64"), arch: unix.AUDIT_ARCH_X86_64}
	const x32Socket = 0x40000000 + 41
	if got := m.run(x32Socket, unix.AF_INET); got != refused {
		t.Errorf("an x32 call gives %#x", got)
	}
	for goarch, foreign := range map[string]uint32{"amd64": unix.AUDIT_ARCH_AARCH64, "arm64": unix.AUDIT_ARCH_X86_64} {
		m := machine{t: t, vm: loadFilter(t, goarch), arch: foreign}
		if got := m.run(0); got != killed {
			t.Errorf("on %s, a foreign call gives %#x", goarch, got)
		}
	}
	if _, err := filterFor("riscv64"); err == nil {
		t.Error("an unknown architecture got a filter")
	}
}
