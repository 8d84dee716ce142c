package box

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/layout"
	"github.com/postern/postern/internal/wire"
)

// Guards are mounted by the helper and not by bwrap, for three reasons: no
// symlink is ever followed, a symlink can itself be covered, and a guard can
// be put back. Linux drops a mount when the file under it is replaced from
// another namespace, which is how editors and git save.

// recheckMillis covers a file that is renamed away, which the kernel does not announce.
const recheckMillis = 250

type guard struct {
	Kind   layout.GuardKind
	Path   wire.Text
	Source string
}

func toWire(guards []layout.Guard) []guard {
	out := make([]guard, len(guards))
	for i, g := range guards {
		out[i] = guard{Kind: g.Kind, Path: wire.Text(g.Path), Source: g.Source}
	}
	return out
}

// keepGuards moves its thread into the box's mount namespace for good.
func keepGuards(supervisor *helperConn, guards []guard, namespace, mountinfo *os.File) error {
	runtime.LockOSThread()
	if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)); err != nil {
		return fmt.Errorf("enter the box's mounts: %w", err)
	}
	for _, g := range guards {
		if err := g.mount(); err != nil {
			return err
		}
	}
	if err := supervisor.Send(helperReport{}); err != nil {
		return err
	}
	defer mountinfo.Close()
	changes := []unix.PollFd{{Fd: int32(mountinfo.Fd()), Events: unix.POLLPRI}, {Fd: int32(supervisor.FD()), Events: unix.POLLIN}}
	for changes[1].Revents == 0 {
		if _, err := unix.Poll(changes, recheckMillis); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		for i, g := range guards {
			if !g.isExposed() {
				continue
			}
			if err := g.mount(); errors.Is(err, unix.ENOENT) {
				continue // replaced once more; the next round has it
			} else if err != nil {
				return err
			}
			if err := supervisor.Send(helperReport{Replaced: i}); err != nil {
				return err
			}
		}
	}
	_, _, err := supervisor.Receive()
	return err
}

// isExposed reports whether something stands at the path, with no mount on it.
func (g guard) isExposed() bool {
	var info unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, string(g.Path), unix.AT_SYMLINK_NOFOLLOW, 0, &info)
	return err == nil && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
}

func (g guard) mount() error {
	if err := g.tryMount(); err != nil {
		return fmt.Errorf("guard %s: %w", g.Path, err)
	}
	return nil
}

func (g guard) tryMount() error {
	target, err := unix.Openat2(unix.AT_FDCWD, string(g.Path), &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return err
	}
	defer unix.Close(target)
	source, err := g.source(target)
	if err != nil {
		return err
	}
	clone, err := unix.OpenTree(target, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(clone)
	if g.Kind != layout.Pin {
		if err := unix.MountSetattr(clone, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	return unix.MoveMount(clone, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// source returns the path to mount on target, or "" for target itself.
func (g guard) source(target int) (string, error) {
	switch g.Kind {
	case layout.Replace:
		return filepath.Join(layout.OwnDir, g.Source), nil
	case layout.Hide:
		var info unix.Stat_t
		err := unix.Fstat(target, &info)
		if info.Mode&unix.S_IFMT == unix.S_IFDIR {
			return filepath.Join(layout.OwnDir, layout.EmptyFolder), err
		}
		return filepath.Join(layout.OwnDir, layout.EmptyFile), err
	}
	return "", nil
}
