package box

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/reexec"
)

// A task that root starts has no capabilities, but it still owns root's files.
// So it sees the system folders through an id-mapped mount, on which root is
// nobody. Where the kernel or the file system has none, each file that only
// root may read is looked for and hidden, which takes longer.

// IdleRole is the part that the binary plays in IdleMain.
const IdleRole reexec.Role = "postern-idle"

// IdleMain does nothing. Its process exists only to lend its user namespace.
func IdleMain() error { return nil }

// tree is a detached, id-mapped copy of a system folder's mounts.
type tree struct {
	path string
	fd   int
}

// isRoot is true too for a root that a user namespace shows under another id.
func isRoot() bool {
	return os.Geteuid() == 0 || unix.Access("/proc/sys/vm/swappiness", unix.W_OK) == nil
}

// withoutRootOnlyFiles does nothing for an ordinary user. It may add guards to l.
func withoutRootOnlyFiles(l *layout.Layout) ([]tree, error) {
	if !isRoot() {
		return nil, nil
	}
	const maxTrees = 24 // they travel in one message
	var trees []tree
	mapping := namespaceWithoutRoot()
	defer mapping.Close()
	for _, m := range l.Mounts {
		if m.Kind != layout.System {
			continue
		}
		if mapping != nil && len(trees) < maxTrees {
			if fd, err := mappedTree(m.Source, mapping); err == nil {
				trees = append(trees, tree{path: m.Source, fd: fd})
				continue
			}
		}
		if err := hideRootOnly(l, m); err != nil {
			return trees, err
		}
	}
	return trees, guardProc(l)
}

// namespaceWithoutRoot returns nil where root cannot map other ids, as in a rootless container.
func namespaceWithoutRoot() *os.File {
	withoutRoot := reexec.IDs{UID: 1, GID: 1}
	idle := reexec.Command(context.Background(), IdleRole.Arg())
	reexec.InNewUserNamespace(idle, withoutRoot, withoutRoot)
	if idle.Start() != nil {
		return nil
	}
	// A process keeps its user namespace until it is waited for.
	_ = idle.Process.Kill()
	namespace, _ := os.Open(fmt.Sprintf("/proc/%d/ns/user", idle.Process.Pid))
	_ = idle.Wait()
	return namespace
}

func mappedTree(path string, mapping *os.File) (int, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return 0, unix.ENOTDIR
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return 0, err
	}
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(mapping.Fd()), Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes); err != nil {
		unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

func attachTree(tree *os.File, path string) error {
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func hideRootOnly(l *layout.Layout, system layout.Mount) error {
	others := make(map[string]bool)
	for _, m := range l.Mounts {
		others[m.Path] = m != system
	}
	return filepath.WalkDir(system.Source, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // what Postern cannot read, the task cannot either
		}
		if !others[path] && !isRootOnly(entry) {
			return nil
		}
		if !others[path] {
			l.HideUnreadable(path)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
}

// guardProc covers the parts of /proc that are the host's. Their owner needs no
// capability to read the kernel's memory maps, or to set core_pattern and so
// have the host run a program.
func guardProc(l *layout.Layout) error {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		switch path := "/proc/" + entry.Name(); {
		case strings.Trim(entry.Name(), "0123456789") == "" || entry.Type()&fs.ModeSymlink != 0:
		case isRootOnly(entry):
			l.HideUnreadable(path)
		default:
			l.Guards = append(l.Guards, layout.Guard{Kind: layout.Freeze, Path: path})
		}
	}
	return err
}

func isRootOnly(entry fs.DirEntry) bool {
	info, err := entry.Info()
	if err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return false
	}
	const readable, searchable = 0o004, 0o001
	mode := info.Mode().Perm()
	return mode&0o440 != 0 && (mode&readable == 0 || info.IsDir() && mode&searchable == 0)
}

func treeFDs(trees []tree) []int {
	fds := make([]int, len(trees))
	for i, t := range trees {
		fds[i] = t.fd
	}
	return fds
}

func closeTrees(trees []tree) {
	for _, t := range trees {
		unix.Close(t.fd)
	}
}
