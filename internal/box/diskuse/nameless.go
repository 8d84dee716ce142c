package diskuse

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// nameless returns the bytes of the files that a box's processes hold open, and that have
// no name left. Programs such as sort keep their temporary data so. proc is the box's /proc.
func nameless(proc *os.File) int64 {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/self/fd/%d/[0-9]*/fd/*", proc.Fd())) // the pattern is valid
	sum := newTally()
	for _, path := range descriptors {
		var stat unix.Stat_t
		isNameless := unix.Stat(path, &stat) == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG
		if isNameless && isOnDisk(path) {
			sum.add(&stat)
		}
	}
	return sum.bytes
}

// isOnDisk is false for a memfd and for shared memory.
func isOnDisk(path string) bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(path, &filesystem) == nil && filesystem.Type != unix.TMPFS_MAGIC && filesystem.Type != unix.HUGETLBFS_MAGIC
}
