// Package vm runs a guest kernel for a task, with two boxes around it.
//
//	box 1: the task's view of the files, and its network   the file server (package files)
//	box 2: the system's programs, and no network           QEMU
//
// The first is the box that the task would otherwise have had. The policy, the
// secrets and the record stay outside both. Package guest talks to the guest's init.
package vm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"

	"github.com/postern/postern/internal/box/vm/kernel"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

const kvmDevice = "/dev/kvm"

// A guest's size.
const (
	leastMemory   = 256 << 20
	defaultMemory = 4 << 30
	// mostCPUs is what QEMU gives without an interrupt remapper.
	mostCPUs = 255
)

// emulationCure goes with every failure of KVM. Postern never chooses emulation by itself.
const emulationCure = "`postern doctor` checks KVM. Without it, --vm-emulate runs the guest slowly, and QEMU does not hold emulation to be a security boundary"

// Host is what this machine offers for one guest. It must be closed.
type Host struct {
	options policy.VM
	limits  policy.Limits
	qemu    string
	kernel  *kernel.Kernel
}

// FindHost finds QEMU and the kernel, none of them in a writable folder, or says what is missing.
func FindHost(p policy.Policy, dirs xdg.Dirs, workspace string, writable []string) (*Host, error) {
	if err := checkArchitecture(runtime.GOARCH); err != nil {
		return nil, err
	}
	if err := checkSize(p.Limits); err != nil {
		return nil, err
	}
	qemu, err := FindQEMU(writable)
	if err != nil {
		return nil, err
	}
	if !p.VM.Emulate {
		if err := CheckKVM(); err != nil {
			return nil, err
		}
	}
	var dir string
	if p.VM.Kernel != "" {
		dir = hostpath.Expand(p.VM.Kernel, dirs.Home, workspace)
	}
	found, err := kernel.Find(dir, dirs, writable)
	if err != nil {
		return nil, err
	}
	return &Host{options: p.VM, limits: p.Limits, qemu: hostpath.Real(qemu), kernel: found}, nil
}

// Close closes the kernel's image.
func (h *Host) Close() { h.kernel.Close() }

// FindQEMU returns the QEMU to use, never one that a task could have written.
func FindQEMU(writable []string) (string, error) {
	path, err := hostpath.LookPath("qemu-system-x86_64", writable)
	return path, cure.With(err, "Install QEMU: `sudo apt install qemu-system-x86`, or qemu-system-x86-core with dnf, or qemu-base with pacman")
}

// CheckKVM reports whether the user may use KVM. Only a boot shows that it works.
func CheckKVM() error {
	device, err := os.OpenFile(kvmDevice, os.O_RDWR, 0)
	if err == nil {
		return device.Close()
	}
	failure := fmt.Errorf("cannot use KVM: %w", err)
	if errors.Is(err, os.ErrPermission) {
		failure = cure.With(failure, "Join the group that owns %s, which is usually kvm, and log in again", kvmDevice)
	}
	return cure.With(failure, emulationCure)
}

// checkArchitecture comes first, so that nobody installs QEMU in vain.
func checkArchitecture(goarch string) error {
	if goarch == "amd64" {
		return nil
	}
	return cure.With(fmt.Errorf("--tier vm needs an amd64 machine, and this one is %s", goarch), "Run the task in a box")
}

func checkSize(limits policy.Limits) error {
	if limits.Memory != 0 && limits.Memory < leastMemory {
		return cure.With(fmt.Errorf("a guest cannot boot in %s of memory", limits.Memory), "Give --memory 256M or more")
	}
	if limits.CPUs != math.Trunc(limits.CPUs) || limits.CPUs > mostCPUs {
		return cure.With(fmt.Errorf("a guest cannot have %g processors", limits.CPUs), "Give --cpus a whole number up to %d", mostCPUs)
	}
	return nil
}

// size is what a guest gets. The host gives it memory only as it is used.
type size struct {
	memory policy.Size
	cpus   int
}

// sizeOf follows the caps, as far as the host has the memory. Otherwise it leaves the host half.
func sizeOf(limits policy.Limits, hostMemory uint64) size {
	const mebibyte = 1 << 20
	memory := cmp.Or(uint64(limits.Memory), min(hostMemory/2, defaultMemory))
	memory = max(min(memory, hostMemory), leastMemory)
	cpus := cmp.Or(int(limits.CPUs), min(runtime.GOMAXPROCS(0), mostCPUs))
	return size{memory: policy.Size(memory - memory%mebibyte), cpus: cpus}
}
