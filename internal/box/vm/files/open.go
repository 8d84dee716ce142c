package files

import (
	"context"
	"os"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// version tells one content of a file from another.
type version struct {
	size              uint64
	modified, changed unix.StatxTimestamp
}

// hostFlags keeps the flags of a guest's open that mean something here. The rest are
// its kernel's own affair, or would be refused, as an overlay's O_NOATIME is.
func hostFlags(flags uint32) int {
	kept := int(flags) & (unix.O_ACCMODE | unix.O_EXCL | unix.O_TRUNC | unix.O_SYNC | unix.O_DSYNC)
	return kept | unix.O_NOFOLLOW | unix.O_CLOEXEC
}

func open(path string, flags int, mode uint32) (*fs.LoopbackFile, *unix.Statx_t, error) {
	fd, err := unix.Open(path, flags, mode)
	if err != nil {
		return nil, nil, err
	}
	info, err := stat(fd, "")
	if err != nil {
		unix.Close(fd)
		return nil, nil, err
	}
	return fs.NewLoopbackFileFromOS(os.NewFile(uintptr(fd), path)), info, nil
}

func (n *node) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	path := n.pathOf(name)
	file, info, err := open(path, hostFlags(flags)|unix.O_CREAT, mode)
	if err != nil {
		return nil, nil, 0, fs.ToErrno(err)
	}
	child := n.newChild(ctx, path, info, out)
	return child, file, nodeOf(child.Operations()).opened(file, info), fs.OK
}

func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	path := n.path()
	file, info, err := open(path, hostFlags(flags), 0)
	if err != nil {
		return nil, 0, fs.ToErrno(err)
	}
	if n.share.placeOf(path, info).inode(info.Ino) != n.StableAttr().Ino {
		// The host has replaced the file. The guest's kernel now looks the name up again, and forgets the old size.
		_ = file.Release(ctx) // nothing was written
		return nil, 0, unix.ESTALE
	}
	reply := n.opened(file, info)
	if flags&unix.O_ACCMODE == unix.O_RDONLY {
		reply |= fuse.FOPEN_NOFLUSH
	}
	return file, reply, fs.OK
}

// opened notes a handle. It lets the guest keep its cache of the file, unless that has changed.
func (n *node) opened(file *fs.LoopbackFile, info *unix.Statx_t) (reply uint32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handles = append(n.handles, file)
	now := version{size: info.Size, modified: info.Mtime, changed: info.Ctime}
	if now == n.cached {
		reply = fuse.FOPEN_KEEP_CACHE
	}
	n.cached = now
	return reply
}

func (n *node) Release(ctx context.Context, handle fs.FileHandle) syscall.Errno {
	file, _ := handle.(*fs.LoopbackFile) // Open and Create return no other kind.
	n.mu.Lock()
	n.handles = slices.DeleteFunc(n.handles, func(other *fs.LoopbackFile) bool { return other == file })
	n.mu.Unlock()
	return file.Release(ctx)
}

// handleIfNameless returns an open file of a node that has been removed, or else nil.
// The guest's kernel does not say which file a call such as fchmod was made on.
func (n *node) handleIfNameless() fs.FileHandle {
	_, parent := n.Parent()
	n.mu.Lock()
	defer n.mu.Unlock()
	if parent != nil || len(n.handles) == 0 {
		return nil
	}
	return n.handles[0]
}
