package guestinit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/vm/kernel"
)

// inInitramfs keeps a container's process 1 from taking itself for a guest's.
func inInitramfs() bool { return os.Args[0] == kernel.InitPath }

// boot does all that needs no word from the host, and returns the port that leads there.
func boot() (*os.File, error) {
	if err := mountAll(kernelMounts()); err != nil {
		return nil, err
	}
	if err := loadModules(); err != nil {
		return nil, err
	}
	return openPort()
}

func kernelMounts() []mount {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	return []mount{
		{kind: "devtmpfs", target: "/dev", flags: unix.MS_NOSUID},
		{kind: "proc", target: "/proc", flags: inert},
		{kind: "sysfs", target: "/sys", flags: inert},
		{kind: "cgroup2", target: "/sys/fs/cgroup", flags: inert},
		{kind: "tmpfs", target: "/dev/shm", flags: unix.MS_NOSUID | unix.MS_NODEV},
		{kind: "devpts", target: "/dev/pts", flags: unix.MS_NOSUID | unix.MS_NOEXEC, options: "mode=620,ptmxmode=666"},
	}
}

func loadModules() error {
	paths, _ := filepath.Glob(kernel.ModulesDir + "/*") // the pattern is well formed
	for _, path := range paths {
		if err := loadModule(path); err != nil {
			return fmt.Errorf("load the module %s: %w", filepath.Base(path), err)
		}
	}
	return os.RemoveAll(kernel.ModulesDir)
}

func loadModule(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.FinitModule(int(file.Fd()), "", 0)
}

// openPort waits for the port, which the driver adds a moment after it has loaded. The host has the deadline.
func openPort() (*os.File, error) {
	for {
		paths, _ := filepath.Glob("/dev/vport*p1") // the pattern is well formed
		if len(paths) > 0 {
			// In blocking mode, the first write waits until the host's end is open.
			fd, err := unix.Open(paths[0], unix.O_RDWR|unix.O_CLOEXEC, 0)
			if err == nil {
				return os.NewFile(uintptr(fd), "port"), nil
			}
			if !errors.Is(err, unix.ENXIO) {
				return nil, fmt.Errorf("open %s: %w", paths[0], err)
			}
		}
		time.Sleep(time.Millisecond)
	}
}
