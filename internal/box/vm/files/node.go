package files

import (
	"context"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// node is a file or a folder. It works by its path, so it meets a guard that has been
// put back. The library's loopback does the operations that name no new node.
type node struct {
	fs.LoopbackNode
	share *share
	place place

	mu sync.Mutex
	// handles are the open files, which still work after the node has lost its name.
	handles []*fs.LoopbackFile
	// cached is the state of the file when it was last opened.
	cached version
}

func (n *node) path() string { return filepath.Join(n.RootData.Path, n.Path(nil)) }

func (n *node) pathOf(name string) string { return filepath.Join(n.path(), name) }

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	path := n.pathOf(name)
	info, err := stat(unix.AT_FDCWD, path)
	if err != nil {
		return nil, fs.ToErrno(err)
	}
	child := n.newChild(ctx, path, info, out)
	// A folder keeps its node, although an overlay may change its number. A new node would cut off the processes in it.
	if known := n.GetChild(name); known != nil && known.IsDir() && child.IsDir() {
		return known, fs.OK
	}
	return child, fs.OK
}

func (n *node) newChild(ctx context.Context, path string, info *unix.Statx_t, out *fuse.EntryOut) *fs.Inode {
	at := n.share.placeOf(path, info)
	out.Attr = n.share.attributes(info)
	out.SetEntryTimeout(at.timeout(out.Mode))
	out.SetAttrTimeout(at.timeout(out.Mode))
	identity := fs.StableAttr{Mode: out.Mode}
	if !out.IsDir() {
		identity.Ino = at.inode(info.Ino)
	}
	return n.NewInode(ctx, n.share.newNode(at), identity)
}

// made describes what a system call has just made, or passes its error on.
func (n *node) made(ctx context.Context, path string, out *fuse.EntryOut, err error) (*fs.Inode, syscall.Errno) {
	if err != nil {
		return nil, fs.ToErrno(err)
	}
	info, err := stat(unix.AT_FDCWD, path)
	if err != nil {
		return nil, fs.ToErrno(err)
	}
	return n.newChild(ctx, path, info, out), fs.OK
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	path := n.pathOf(name)
	return n.made(ctx, path, out, unix.Mkdir(path, mode))
}

func (n *node) Mknod(ctx context.Context, name string, mode, device uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	path := n.pathOf(name)
	return n.made(ctx, path, out, unix.Mknod(path, mode, int(device)))
}

func (n *node) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	path := n.pathOf(name)
	return n.made(ctx, path, out, unix.Symlink(target, path))
}

func (n *node) Link(ctx context.Context, target fs.InodeEmbedder, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	path := n.pathOf(name)
	return n.made(ctx, path, out, unix.Link(nodeOf(target).path(), path))
}

func (n *node) Rename(_ context.Context, name string, folder fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	return fs.ToErrno(unix.Renameat2(unix.AT_FDCWD, n.pathOf(name), unix.AT_FDCWD, nodeOf(folder).pathOf(newName), uint(flags)))
}

func nodeOf(embedder fs.InodeEmbedder) *node {
	n, _ := embedder.(*node) // The file system has no other kind.
	return n
}

func (n *node) Getattr(ctx context.Context, file fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	errno := n.LoopbackNode.Getattr(ctx, file, out)
	n.finishAttributes(out)
	return errno
}

func (n *node) Setattr(ctx context.Context, file fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if n.share.forRoot {
		// Root's tools, such as tar, expect chown to work. On the host every file stays the user's.
		in.Valid &^= fuse.FATTR_UID | fuse.FATTR_GID
	}
	if file == nil {
		file = n.handleIfNameless()
	}
	errno := n.LoopbackNode.Setattr(ctx, file, in, out)
	n.finishAttributes(out)
	return errno
}

func (n *node) finishAttributes(out *fuse.AttrOut) {
	out.Ino = n.StableAttr().Ino
	n.share.showOwner(&out.Owner)
	out.SetTimeout(n.place.timeout(out.Mode))
}

// Statx is left to Getattr, which knows the owners.
func (*node) Statx(context.Context, fs.FileHandle, uint32, uint32, *fuse.StatxOut) syscall.Errno {
	return unix.ENOSYS
}

// Tmpfile is refused, since such a file could not be given a name. Programs then make a named one.
func (*node) Tmpfile(context.Context, uint32, uint32, *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	return nil, nil, 0, unix.ENOSYS
}

// Ioctl is refused, since the library would pass the guest's argument on as an address in this process.
func (*node) Ioctl(context.Context, fs.FileHandle, uint32, uint64, []byte, []byte) (int32, syscall.Errno) {
	return 0, unix.ENOTTY
}

func (n *node) Listxattr(_ context.Context, list []byte) (uint32, syscall.Errno) {
	size, err := unix.Llistxattr(n.path(), list)
	return uint32(size), fs.ToErrno(err)
}
