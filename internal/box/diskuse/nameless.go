package diskuse

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/apart"
)

// nameless returns the bytes of the files that some boxes' processes hold open, and that have
// no name left. Programs such as sort keep their temporary data so. procs has each box's /proc.
func nameless(procs []*os.File) (int64, error) {
	var descriptors []string
	for _, proc := range procs {
		found, _ := filepath.Glob(fmt.Sprintf("/proc/self/fd/%d/[0-9]*/fd/*", proc.Fd())) // the pattern is valid
		descriptors = append(descriptors, found...)
	}
	sum := newTally()
	// A file may be in git's served folder.
	err := apart.Run(func() {
		for _, path := range descriptors {
			var stat unix.Stat_t
			isNameless := unix.Stat(path, &stat) == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG
			if isNameless && isOnDisk(path) {
				sum.add(&stat)
			}
		}
	})
	return sum.bytes, err
}

// isOnDisk is false for a memfd and for shared memory.
func isOnDisk(path string) bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(path, &filesystem) == nil && filesystem.Type != unix.TMPFS_MAGIC && filesystem.Type != unix.HUGETLBFS_MAGIC
}
