package vm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/hostpath"
)

// QEMU inherits all that it works on, so its box holds no file of the run.
const (
	kernelFD = 3 + iota
	initramfsFD
	consoleFD
	controlFD
	filesFD
	framesFD
	diskFD // only for a root task
)

// ProcessorArgs returns QEMU's arguments for the processor, and the kernel's command line that suits it.
func ProcessorArgs(emulate bool) []string {
	if !emulate {
		return []string{"-accel", "kvm", "-cpu", "host", "-append", guest.Cmdline}
	}
	// QEMU translates a program again for each address that it is loaded at, and emulates no speculation.
	// Without these, and with a fifth level of page tables, programs take several times as long to start.
	const forEmulation = "norandmaps mitigations=off "
	return []string{"-accel", "tcg", "-cpu", "max,la57=off", "-append", forEmulation + guest.Cmdline}
}

func (h *Host) qemuCommand(s size) []string {
	mebibytes := int64(s.memory >> 20)
	command := slices.Concat([]string{h.qemu}, ProcessorArgs(h.options.Emulate), []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-smp", fmt.Sprint(s.cpus), "-m", fmt.Sprint(mebibytes),
		// The file server maps the guest's memory, so that must be shared.
		"-object", fmt.Sprintf("memory-backend-memfd,id=memory,share=on,size=%dM", mebibytes),
		"-machine", "q35,memory-backend=memory,sata=off,smbus=off,smm=off,vmport=off",
		"-kernel", inherited(kernelFD), "-initrd", inherited(initramfsFD),
		"-chardev", socket("console", consoleFD), "-serial", "chardev:console",
		"-chardev", socket("control", controlFD), "-device", "virtio-serial-pci,max_ports=2",
		"-device", "virtserialport,chardev=control,nr=1,name=" + guest.Port,
		"-chardev", socket("files", filesFD), "-device", "vhost-user-fs-pci,chardev=files,tag=root,queue-size=1024",
		"-netdev", fmt.Sprintf("socket,id=frames,fd=%d", framesFD),
		"-device", "virtio-net-pci,netdev=frames,romfile=,mac=" + netns.GuestMAC,
		"-device", "virtio-rng-pci",
	})
	if h.options.Root {
		// The disk is thrown away, so nothing need reach the host's.
		command = append(command, "-drive", "if=virtio,format=raw,cache=unsafe,discard=unmap,werror=report,file="+inherited(diskFD))
	}
	return command
}

func inherited(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

func socket(id string, fd int) string { return fmt.Sprintf("socket,id=%s,fd=%d", id, fd) }

// qemuLayout shows QEMU its program, libraries and firmware, and KVM if it is to use that.
func (h *Host) qemuLayout() (*layout.Layout, error) {
	prefix := filepath.Dir(filepath.Dir(h.qemu))
	paths := []string{
		"/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/nix/store", "/gnu/store",
		h.qemu, prefix + "/lib", prefix + "/lib64", prefix + "/share/qemu",
	}
	l := &layout.Layout{OwnFiles: make(map[string][]byte)}
	add := func(kind layout.Kind, source, path string) {
		l.Mounts = append(l.Mounts, layout.Mount{Kind: kind, Source: source, Path: path})
	}
	add(layout.ReadOnly, layout.StagedOwnDir, layout.OwnDir)
	for _, path := range paths {
		trace, err := hostpath.Resolve(path)
		if err != nil {
			return nil, err
		}
		if !trace.Exists || l.HasLink(path) {
			continue
		}
		if !l.Shows(trace.Real) {
			add(layout.System, trace.Real, trace.Real)
		}
		if trace.Real != path {
			add(layout.Link, trace.Real, path)
		}
	}
	if !h.options.Emulate {
		add(layout.Device, kvmDevice, kvmDevice)
	}
	return l, nil
}

// descriptors returns the numbers of open files, and leaves each blocking or not, as it is.
func descriptors(files []*os.File) []int {
	var fds []int
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	return fds
}
