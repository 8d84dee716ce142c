package throwaway

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Every home has a dozen empty folders that are mount points. Making and removing
// them on disk would add a tenth to a short run. So a run leaves them as a spare,
// for the next run that has the same workspace and the same mounts.

const (
	sparePrefix = "spare-"
	maxSpares   = 16
)

// Shape is what a run needs on disk.
type Shape struct {
	Folders []Folder
	// Skeleton holds the folders in those that are mount points or lead to one. Each name starts with its Folder.
	Skeleton map[string]bool
	// Workspace keeps two projects from sharing a spare.
	Workspace string
}

func (s Shape) spareName() string {
	text := fmt.Sprintf("%q %q %q", s.Workspace, s.Folders, slices.Sorted(maps.Keys(s.Skeleton)))
	return fmt.Sprintf("%s%.16x", sparePrefix, sha256.Sum256([]byte(text)))
}

// takeSpare is false if there is none, or if another run is taking it.
func (d *Disk) takeSpare() bool {
	lock := tryLock(d.spare)
	if lock == nil || os.Rename(d.spare, d.dir) != nil {
		lock.Close()
		return false
	}
	d.lock = lock
	return true
}

// retire makes a spare of a Disk that holds only its skeleton, or else removes it.
func (d *Disk) retire() error {
	if d.isVolatile {
		return nil
	}
	if d.spare != "" && os.Rename(d.dir, d.spare) == nil {
		return nil
	}
	return d.remove()
}

// trimSpares makes room for one more. It does what it can, since a spare holds no file.
func trimSpares(root string) {
	entries, _ := os.ReadDir(root)
	spares := slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !strings.HasPrefix(entry.Name(), sparePrefix) })
	for _, spare := range spares[min(len(spares), maxSpares-1):] {
		dir := filepath.Join(root, spare.Name())
		if lock := tryLock(dir); lock != nil {
			_ = removeAll(dir)
			lock.Close()
		}
	}
}

// isUntouched reports whether the task has left nothing, as most leave nothing. If so,
// the Disk has been scrubbed. It removes Postern's own files as it goes.
func (d *Disk) isUntouched(box Box) bool {
	for _, folder := range d.folders {
		if !d.holdsOnlySkeleton(string(folder), folder.mode(), box) {
			return false
		}
	}
	return true
}

func (d *Disk) holdsOnlySkeleton(name string, mode fs.FileMode, box Box) bool {
	children, ok := listIfReusable(filepath.Join(d.dir, name), mode)
	return ok && !slices.ContainsFunc(children, func(child string) bool {
		child = path.Join(name, child)
		if d.skeleton[child] {
			return !d.holdsOnlySkeleton(child, folderMode, box)
		}
		onDisk := filepath.Join(d.dir, child)
		if original, isCopy := box.Copies[box.pathOf(child)]; isCopy && !stillHolds(onDisk, original) {
			return true
		}
		return !box.Furniture[box.pathOf(child)] || unix.Unlink(onDisk) != nil
	})
}

// stillHolds reports whether a path is a regular file with this content. No task may be running.
func stillHolds(file string, original []byte) bool {
	info, err := os.Lstat(file)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(original)) {
		return false
	}
	content, err := os.ReadFile(file)
	return err == nil && bytes.Equal(content, original)
}

// scrub removes all that a Folder holds but its skeleton, so that nothing of a task reaches the next.
func (d *Disk) scrub(folder Folder) error { return d.scrubSkeleton(string(folder), folder.mode()) }

func (d *Disk) scrubSkeleton(name string, mode fs.FileMode) error {
	children, ok := listIfReusable(filepath.Join(d.dir, name), mode)
	if !ok {
		return removeAll(filepath.Join(d.dir, name))
	}
	for _, child := range children {
		child = path.Join(name, child)
		var err error
		if d.skeleton[child] {
			err = d.scrubSkeleton(child, folderMode)
		} else {
			err = removeAll(filepath.Join(d.dir, child))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listIfReusable gives a folder its first mode back, and lists it. It is false for anything but
// a folder, for one that is large, and for one to which a task has given an ACL or other attributes.
func listIfReusable(dir string, mode fs.FileMode) ([]string, bool) {
	fd, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, false
	}
	folder := os.NewFile(uintptr(fd), dir)
	defer folder.Close()
	if hasTasksAttributes(fd) || resetMode(folder, mode) != nil {
		return nil, false
	}
	names, err := folder.Readdirnames(listBatch)
	return names, errors.Is(err, io.EOF) || err == nil && len(names) < listBatch
}

// resetMode writes to the disk only if it must.
func resetMode(folder *os.File, mode fs.FileMode) error {
	if info, err := folder.Stat(); err == nil && info.Mode() == fs.ModeDir|mode {
		return nil
	}
	return folder.Chmod(mode)
}

func hasTasksAttributes(fd int) bool {
	names := make([]byte, 256)
	size, err := unix.Flistxattr(fd, names)
	if err != nil {
		return !errors.Is(err, unix.ENOTSUP)
	}
	// The overlay on the box's home sets two of these, and lets no task set them.
	notTasks := []string{"", "security.selinux", "user.overlay.origin", "user.overlay.impure"}
	return slices.ContainsFunc(strings.Split(string(names[:size]), "\x00"), func(name string) bool { return !slices.Contains(notTasks, name) })
}
