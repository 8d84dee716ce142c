package files

import (
	"os"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/layout"
)

// The host cannot tell a guest that a file has changed, so the guest asks again after these times.
const (
	// fileTimeout is just enough for the several requests of one system call.
	fileTimeout   = 20 * time.Millisecond
	folderTimeout = time.Second
	systemTimeout = 10 * time.Second
)

// The guest sees one device, so its inode numbers must differ between the host's. All stay
// below 2^53, since JavaScript's tools compare them as floating-point numbers.
const (
	volumeShift       = 44
	firstFolderNumber = 1 << 52
)

// unmapped is the id of everyone but the user, as the box's user namespace shows it.
const unmapped = 65534

// volume is one mount of one device. A file that two mounts show is two files to the guest, since only one may be writable.
type volume struct {
	mount        uint64
	major, minor uint32
}

// place is what a node knows about its volume.
type place struct {
	number uint64
	// isSystem is set for the read-only system folders, which seldom change.
	isSystem bool
}

// share is what the nodes of one file system have in common.
type share struct {
	loopback *fs.LoopbackRoot
	forRoot  bool
	user     fuse.Owner

	mu     sync.Mutex
	places map[volume]place
}

func newShare(path string, forRoot bool) *share {
	return &share{
		loopback: &fs.LoopbackRoot{Path: path},
		forRoot:  forRoot,
		user:     fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
		places:   make(map[volume]place),
	}
}

func (s *share) newNode(at place) *node {
	return &node{LoopbackNode: fs.LoopbackNode{RootData: s.loopback}, share: s, place: at}
}

func (s *share) placeOf(path string, info *unix.Statx_t) place {
	v := volume{mount: info.Mnt_id, major: info.Dev_major, minor: info.Dev_minor}
	s.mu.Lock()
	defer s.mu.Unlock()
	known, isKnown := s.places[v]
	if !isKnown {
		known = place{number: uint64(len(s.places)), isSystem: layout.IsSystem(path) && isReadOnly(path)}
		s.places[v] = known
	}
	return known
}

func isReadOnly(path string) bool {
	var info unix.Statfs_t
	return unix.Statfs(path, &info) == nil && info.Flags&unix.ST_RDONLY != 0
}

// inode keeps the low half of the host's number, which git's index remembers.
func (p place) inode(hostInode uint64) uint64 { return hostInode ^ p.number<<volumeShift }

func (p place) timeout(mode uint32) time.Duration {
	switch {
	case p.isSystem:
		return systemTimeout
	case mode&unix.S_IFMT == unix.S_IFDIR:
		return folderTimeout
	}
	return fileTimeout
}

// showOwner gives root what is not the user's, since programs such as ssh distrust a system
// file of anyone else. A task that is root also owns the user's files, or git would refuse them.
func (s *share) showOwner(owner *fuse.Owner) {
	if s.forRoot {
		*owner = fuse.Owner{}
	} else if owner.Uid == unmapped && s.user.Uid != unmapped {
		owner.Uid = 0
	}
}

func stat(dir int, path string) (*unix.Statx_t, error) {
	info := new(unix.Statx_t)
	return info, unix.Statx(dir, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, info)
}

func (s *share) attributes(info *unix.Statx_t) fuse.Attr {
	attributes := fuse.Attr{
		Size: info.Size, Blocks: info.Blocks, Blksize: info.Blksize,
		Mode: uint32(info.Mode), Nlink: info.Nlink, Owner: fuse.Owner{Uid: info.Uid, Gid: info.Gid},
		Atime: uint64(info.Atime.Sec), Atimensec: info.Atime.Nsec,
		Mtime: uint64(info.Mtime.Sec), Mtimensec: info.Mtime.Nsec,
		Ctime: uint64(info.Ctime.Sec), Ctimensec: info.Ctime.Nsec,
	}
	s.showOwner(&attributes.Owner)
	return attributes
}
