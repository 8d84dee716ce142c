// Package tree reaches the files under a folder without ever following a symlink.
package tree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// ErrTooLarge marks a file that is over the limit given to Read.
var ErrTooLarge = errors.New("too large")

// Tree is an open folder. Names are relative to it, and "." is the folder itself.
type Tree struct{ root *os.File }

// Info describes a file. The zero value stands for one that is absent.
type Info struct {
	// Mode has the type and permission bits of stat(2).
	Mode  uint32 `json:"mode"`
	Size  int64  `json:"size"`
	Inode uint64 `json:"inode"`
	// Changed is the ctime in nanoseconds, which no program can set.
	Changed int64 `json:"changed"`
}

// Exists is false for the zero Info.
func (i Info) Exists() bool { return i.Mode != 0 }

// IsDir reports whether this is a folder.
func (i Info) IsDir() bool { return i.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsLink reports whether this is a symlink.
func (i Info) IsLink() bool { return i.Mode&unix.S_IFMT == unix.S_IFLNK }

// HasContent reports whether this is a regular file or a symlink.
func (i Info) HasContent() bool { return i.Mode&unix.S_IFMT == unix.S_IFREG || i.IsLink() }

// Open opens a folder.
func Open(dir string) (*Tree, error) {
	root, err := os.OpenFile(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	return &Tree{root: root}, err
}

// Close closes the folder.
func (t *Tree) Close() { t.root.Close() }

// Descriptor returns that of the folder, which the Tree keeps.
func (t *Tree) Descriptor() int { return int(t.root.Fd()) }

// Path returns a name's full path.
func (t *Tree) Path(name string) string { return path.Join(t.root.Name(), name) }

// OpenFile opens a file with the flags of open(2). It never blocks on a FIFO.
func (t *Tree) OpenFile(name string, flags int, perm uint32) (*os.File, error) {
	fd, err := t.open(name, flags|unix.O_NONBLOCK, perm)
	if err != nil {
		return nil, t.failure("open", name, err)
	}
	return os.NewFile(uintptr(fd), t.Path(name)), nil
}

func (t *Tree) open(name string, flags int, perm uint32) (int, error) {
	how := unix.OpenHow{
		Flags:   uint64(flags | unix.O_CLOEXEC),
		Mode:    uint64(perm),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	}
	for {
		fd, err := unix.Openat2(int(t.root.Fd()), name, &how)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// At calls do with a descriptor of the name's folder and the name's last element, for an *at(2) call.
// op names the operation in an error.
func (t *Tree) At(op, name string, do func(dir int, base string) error) error {
	base := path.Base(name)
	if base == ".." { // the *at(2) call would follow it out of the tree
		return t.failure(op, name, unix.EXDEV)
	}
	dir, err := t.open(path.Dir(name), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return t.failure(op, name, err)
	}
	defer unix.Close(dir)
	return t.failure(op, name, do(dir, base))
}

func (t *Tree) failure(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: t.Path(name), Err: err}
}

// Statx returns all that the kernel tells of a file.
func (t *Tree) Statx(name string) (stat unix.Statx_t, err error) {
	err = t.At("stat", name, func(dir int, base string) error {
		return unix.Statx(dir, base, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
	})
	return stat, err
}

// Stat describes a file. What lies beyond a symlink or a file is absent.
func (t *Tree) Stat(name string) (Info, error) {
	stat, err := t.Statx(name)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return Info{}, nil
	}
	if err != nil {
		return Info{}, err
	}
	return Info{
		Mode:    uint32(stat.Mode),
		Size:    int64(stat.Size),
		Inode:   stat.Ino,
		Changed: stat.Ctime.Sec*1e9 + int64(stat.Ctime.Nsec),
	}, nil
}

// List returns the names of what a folder holds, sorted, each with the folder in front.
func (t *Tree) List(dir string) ([]string, error) {
	file, err := t.OpenFile(dir, unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	for i, name := range names {
		names[i] = path.Join(dir, name)
	}
	slices.Sort(names)
	return names, err
}

// Read returns a regular file's content or a symlink's target.
func (t *Tree) Read(name string, limit int64) ([]byte, error) {
	info, err := t.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case !info.HasContent():
		return nil, t.failure("read", name, fs.ErrNotExist)
	case info.Size > limit:
		return nil, t.failure("read", name, fmt.Errorf("%w: over %d bytes", ErrTooLarge, limit))
	case info.IsLink():
		return t.readLink(name)
	}
	return t.readFile(name, info.Size)
}

func (t *Tree) readLink(name string) ([]byte, error) {
	target := make([]byte, unix.PathMax)
	var size int
	err := t.At("readlink", name, func(dir int, base string) (err error) {
		size, err = unix.Readlinkat(dir, base, target)
		return err
	})
	if err != nil {
		return nil, err
	}
	return target[:size], nil
}

// readFile reads no more than size bytes, even if the file has grown since it was measured.
func (t *Tree) readFile(name string, size int64) ([]byte, error) {
	file, err := t.OpenFile(name, unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := make([]byte, size)
	_, err = io.ReadFull(file, content)
	return content, t.failure("read", name, err)
}

// Mkdir makes a folder.
func (t *Tree) Mkdir(name string, perm uint32) error {
	return t.At("mkdir", name, func(dir int, base string) error { return unix.Mkdirat(dir, base, perm) })
}

// Symlink makes a symlink.
func (t *Tree) Symlink(target, name string) error {
	return t.At("symlink", name, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) })
}

// Rmdir removes an empty folder.
func (t *Tree) Rmdir(name string) error {
	return t.At("rmdir", name, func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) })
}

// Rename moves a file to a name that is free.
func (t *Tree) Rename(from, to string) error {
	return t.between("move", from, to, func(fromDir int, fromBase string, toDir int, toBase string) error {
		err := unix.Renameat2(fromDir, fromBase, toDir, toBase, unix.RENAME_NOREPLACE)
		if !errors.Is(err, unix.EINVAL) {
			return err
		}
		// NFS, for one, lacks the flag, so the name is checked beforehand.
		occupant, err := t.Stat(to)
		if err != nil || occupant.Exists() {
			return errors.Join(err, unix.EEXIST)
		}
		return unix.Renameat(fromDir, fromBase, toDir, toBase)
	})
}

// Exchange swaps two files in one step. The error is EINVAL where the file system cannot.
func (t *Tree) Exchange(one, other string) error {
	return t.between("swap", one, other, func(oneDir int, oneBase string, otherDir int, otherBase string) error {
		return unix.Renameat2(oneDir, oneBase, otherDir, otherBase, unix.RENAME_EXCHANGE)
	})
}

// Replace moves a file to a name, in the place of whatever file has that name.
func (t *Tree) Replace(from, to string) error { return t.between("move", from, to, unix.Renameat) }

// Link gives a file another name.
func (t *Tree) Link(from, to string) error {
	return t.between("link", from, to, func(fromDir int, fromBase string, toDir int, toBase string) error {
		return unix.Linkat(fromDir, fromBase, toDir, toBase, 0)
	})
}

// between is At for a call that takes two names.
func (t *Tree) between(op, from, to string, do func(fromDir int, fromBase string, toDir int, toBase string) error) error {
	return t.At(op, from, func(fromDir int, fromBase string) error {
		return t.At("to", to, func(toDir int, toBase string) error { return do(fromDir, fromBase, toDir, toBase) })
	})
}
