package throwaway

import "golang.org/x/sys/unix"

// A task can fill the disk that holds its home, and most records are on that disk too.
// So the lock's file holds some space back, with which Postern can still finish the record.

const (
	reserveSize = 1 << 20
	// A disk with less room than this counts as full.
	leastBytes  = 8 * reserveSize
	leastInodes = 1024
)

// takeReserve does what it can, since some file systems cannot set space aside.
func (d *Disk) takeReserve() {
	if !d.IsFull() {
		_ = unix.Fallocate(int(d.lock.Fd()), 0, 0, reserveSize)
	}
}

func (d *Disk) shrinkReserveIfFull(size int64) {
	info, err := d.lock.Stat()
	if err == nil && info.Size() > size && d.IsFull() {
		_ = d.lock.Truncate(size) // the write that lacks the room will say so
		d.spare = ""              // the next run needs a whole reserve
	}
}

// IsFull reports whether Clear must make room before it can keep anything.
func (d *Disk) IsFull() bool {
	var info unix.Statfs_t
	if unix.Fstatfs(int(d.lock.Fd()), &info) != nil {
		return false
	}
	// A file system that has no limit on one of these says that it has none in all.
	lacksBytes := info.Blocks > 0 && info.Bavail*uint64(info.Bsize) < leastBytes
	lacksInodes := info.Files > 0 && info.Ffree < leastInodes
	return lacksBytes || lacksInodes
}
