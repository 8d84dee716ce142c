package guestinit

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/vm/kernel"
)

const (
	// shareTag is the name under which QEMU offers the host's files.
	shareTag = "root"
	// newRoot is where the root is put together.
	newRoot = "/new"
	// ownDir holds the files that exist only in the guest.
	ownDir = "/dev/.postern"
	// ownBinary is Postern's binary, for the scripts that start it.
	ownBinary = ownDir + "/postern"
)

// mount is a mount(2) call. Without a source, the kind is that too.
type mount struct {
	kind, source, target string
	flags                uintptr
	options              string
}

func bind(source, target string) mount {
	return mount{source: source, target: target, flags: unix.MS_BIND}
}

// mountAll makes a folder for each target that does not exist.
func mountAll(mounts []mount) error {
	for _, m := range mounts {
		if _, err := os.Lstat(m.target); err != nil {
			_ = os.MkdirAll(m.target, 0o755) // the mount fails then
		}
		if err := unix.Mount(cmp.Or(m.source, m.kind), m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	return nil
}

func (s *server) mountRoot() error {
	unix.Umask(0)
	if err := furnishDev(); err != nil {
		return err
	}
	if s.setup.Root {
		return s.mountThrowawaySystem()
	}
	if err := mountAll([]mount{{kind: "virtiofs", source: shareTag, target: newRoot, flags: unix.MS_NOSUID | unix.MS_NODEV}}); err != nil {
		return err
	}
	return switchRoot()
}

func furnishDev() error {
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"),
		os.Mkdir(ownDir, 0o755),
		os.WriteFile(ownBinary, nil, 0o755),
		mountAll([]mount{bind(kernel.InitPath, ownBinary)}))
}

// switchRoot moves the new root over the initramfs, which cannot be unmounted.
func switchRoot() error {
	var moves []mount
	for _, dir := range []string{"/dev", "/proc", "/sys"} {
		moves = append(moves, mount{source: dir, target: newRoot + dir, flags: unix.MS_MOVE})
	}
	moves = append(moves, mount{source: ".", target: "/", flags: unix.MS_MOVE})
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := mountAll(moves); err != nil {
		return err
	}
	return errors.Join(unix.Chroot("."), os.Chdir("/"))
}
