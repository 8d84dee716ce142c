package box

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/wire"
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

// keepGuards runs in the box's mount namespace, until the supervisor has had enough.
func keepGuards(supervisor *helperConn, guards []guard, mountTable *os.File) error {
	for _, g := range guards {
		if err := g.mount(); err != nil {
			return err
		}
	}
	if err := supervisor.Send(helperReport{}); err != nil {
		return err
	}
	changes := make(chan struct{}, 1)
	ending := make(chan struct{})
	go watchMounts(mountTable, changes)
	go func() {
		_, _, _ = supervisor.Receive() // the request to end, or the supervisor's own end
		close(ending)
	}()
	for last := false; !last; {
		select {
		case <-changes:
		case <-ending:
			last = true
		}
		if err := restoreGuards(supervisor, guards); err != nil {
			return err
		}
	}
	return supervisor.Close() // sooner than the process's end would
}

func watchMounts(mountTable *os.File, changes chan<- struct{}) {
	changed := []unix.PollFd{{Fd: int32(mountTable.Fd()), Events: unix.POLLPRI}}
	for {
		_, _ = unix.Poll(changed, recheckMillis) // a needless look is harmless
		changes <- struct{}{}
	}
}

func restoreGuards(supervisor *helperConn, guards []guard) error {
	for i, g := range guards {
		if !g.isExposed() {
			continue
		}
		err := g.mount()
		if errors.Is(err, unix.ENOENT) {
			continue // it was replaced once more, and the next round has it
		}
		if err != nil {
			return err
		}
		if err := supervisor.Send(helperReport{Replaced: i}); err != nil {
			return err
		}
	}
	return nil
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
	target, err := openWithoutLinks(string(g.Path))
	if err != nil {
		return err
	}
	defer unix.Close(target)
	source, err := g.source(target)
	if err != nil {
		return err
	}
	var attributes uint64
	if g.Kind != layout.Pin {
		attributes = unix.MOUNT_ATTR_RDONLY
	}
	tree, err := cloneTree(target, source, attributes)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return moveTree(tree, target)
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
