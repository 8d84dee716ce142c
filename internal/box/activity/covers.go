package activity

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// Each hidden path shows an empty file or folder of its own, so an open of that names the path.
// The helper learns of new hidden paths before the supervisor does. It therefore asks
// for a cover by a name that spells the path out, in as many steps as that takes.

const (
	// morePrefix starts a step that others follow. The last starts with the cover's mode, in octal.
	morePrefix = "more"
	maxStep    = 200
)

// CoverName returns the name, in the file system, of the cover for a path. One that is closed refuses every open.
func CoverName(hidden string, isFolder, isClosed bool) string {
	mode := unix.S_IFREG | 0o644
	if isFolder {
		mode = unix.S_IFDIR | 0o755
	}
	if isClosed {
		mode &= unix.S_IFMT
	}
	name := coversName
	rest := strings.NewReplacer("%", "%25", "/", "%2F").Replace(hidden)
	for ; len(rest) > maxStep; rest = rest[maxStep:] {
		name += "/" + morePrefix + "-" + rest[:maxStep]
	}
	return fmt.Sprintf("%s/%o-%s", name, mode, rest)
}

// coverNamed takes one step of a CoverName.
func coverNamed(parent node, step string) (node, fuse.Status) {
	prefix, part, _ := strings.Cut(step, "-")
	if prefix == morePrefix {
		parent.path += part
		return parent, fuse.OK
	}
	mode, err := strconv.ParseUint(prefix, 8, 32)
	if err != nil {
		return node{}, fuse.ENOENT
	}
	hidden := strings.NewReplacer("%25", "%", "%2F", "/").Replace(parent.path + part)
	return node{kind: cover, mode: uint32(mode), path: hidden}, fuse.OK
}

func (n node) isClosed() bool { return n.mode&^unix.S_IFMT == 0 }

func (s *fileServer) lookUpInCover(folder node, name string, thread int) fuse.Status {
	_, rest := purposeOf(s.helper, thread, name)
	s.noteAttempt(thread, path.Join(folder.path, name, rest), true)
	if folder.isClosed() {
		return fuse.EACCES
	}
	return fuse.ENOENT
}

func (s *fileServer) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.OpenFlags = fuse.FOPEN_NOFLUSH
	opened := s.nodes[in.NodeId]
	if opened.kind == cover {
		s.noteAttempt(int(in.Pid), opened.path, true)
	}
	if opened.isClosed() {
		return fuse.EACCES
	}
	return fuse.OK
}

func (s *fileServer) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return s.Open(cancel, in, out)
}

// Access judges by the owner's bits. The kernel leaves that to the server, so that a refused open is seen too.
func (s *fileServer) Access(_ <-chan struct{}, in *fuse.AccessIn) fuse.Status {
	const ownerShift = 6
	if in.Mask&^(s.nodes[in.NodeId].mode>>ownerShift) != 0 {
		return fuse.EACCES
	}
	return fuse.OK
}
