package files

import (
	"context"
	"math"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A guest appends at the size that it last saw, and would overwrite what the host has added
// since. The host's descriptor cannot simply have O_APPEND, because a mapped file is written
// back through it at given offsets. So each write says for itself whether it appends.

// atEnd is the offset of a write that appends.
const atEnd = math.MaxInt64

// appending passes a write's O_APPEND on as its offset, since the library gives a node no flags.
type appending struct{ fuse.RawFileSystem }

func (a appending) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	request := *in
	if in.Flags&unix.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
		request.Offset = atEnd
	}
	return a.RawFileSystem.Writev(cancel, &request, data)
}

func (*node) Writev(ctx context.Context, handle fs.FileHandle, data [][]byte, offset int64) (uint32, syscall.Errno) {
	file, isFile := handle.(*fs.LoopbackFile)
	if !isFile {
		return 0, unix.EBADF
	}
	if offset != atEnd {
		return file.Writev(ctx, data, offset)
	}
	fd, isOpen := file.PassthroughFd()
	if !isOpen {
		return 0, unix.EBADF
	}
	// The size is for an overlay, which ignores the flag on older kernels.
	info, err := stat(fd, "")
	if err != nil {
		return 0, fs.ToErrno(err)
	}
	written, err := unix.Pwritev2(fd, data, int64(info.Size), unix.RWF_APPEND)
	return uint32(max(written, 0)), fs.ToErrno(err)
}
