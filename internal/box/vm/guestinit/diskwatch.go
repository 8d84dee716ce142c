package guestinit

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/cure"
)

// diskWatch notices when the throwaway system's disk fills up. A program's own
// complaint does not say which disk that is, or how to get a larger one.
type diskWatch struct {
	// dir is open, since no path leads to the disk's top once the root has been switched.
	dir *os.File
	// lastFull is when the disk was last seen full, or nil.
	lastFull atomic.Pointer[time.Time]
}

// watchDisk polls, since a program often removes its files after a failed write.
func watchDisk(path string) (*diskWatch, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	w := &diskWatch{dir: dir}
	go func() {
		for range time.Tick(250 * time.Millisecond) {
			w.look()
		}
	}()
	return w, nil
}

func (w *diskWatch) look() {
	var disk unix.Statfs_t
	if unix.Fstatfs(int(w.dir.Fd()), &disk) == nil && isFull(disk) {
		w.lastFull.Store(new(time.Now()))
	}
}

// isFull allows for the blocks that a failed write gives back.
func isFull(disk unix.Statfs_t) bool {
	const slack = 2 << 20
	return disk.Bavail*uint64(disk.Bsize) < slack || disk.Ffree == 0
}

// complaint says what went wrong with the disk during a process's life, or returns "".
func (w *diskWatch) complaint(started time.Time) string {
	if hasLostWrites() {
		return cure.Explain(cure.With(errors.New("the guest's system is damaged, because the host could not store what was written to it"),
			"Make room on the disk of Postern's state folder, and start the run again"))
	}
	w.look()
	lastFull := w.lastFull.Load()
	if lastFull == nil || lastFull.Before(started) {
		return ""
	}
	return cure.Explain(cure.With(errors.New("the disk of the guest's throwaway system filled up"),
		"Give a larger --scratch, or make room on the disk of Postern's state folder"))
}

// hasLostWrites reads ext4's counters. The guest writes from its cache, so no program need have seen such a failure.
func hasLostWrites() bool {
	for _, counter := range []string{"errors_count", "warning_count"} {
		count, err := os.ReadFile("/sys/fs/ext4/" + diskName + "/" + counter)
		if err == nil && strings.TrimSpace(string(count)) != "0" {
			return true
		}
	}
	return false
}
