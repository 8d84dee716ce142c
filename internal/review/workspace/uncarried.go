package workspace

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
)

// This file finds the changes that git's patch format has no words for, so that they can be named.

const (
	// readWriteBits are the permissions of a file that a patch says nothing about.
	readWriteBits = 0o666
	folderBits    = 0o777
	groupWriteBit = 0o020
	ownerWriteBit = 0o200
	// specialBits are those that `apply` never sets.
	specialBits = unix.S_ISUID | unix.S_ISGID | unix.S_ISVTX
)

// oddFolder is a folder of which no patch can tell all: it is empty and was made or removed, or it has permissions that `apply` does not give it.
type oddFolder struct {
	name      string
	isEmpty   bool
	isRemoved bool
	left      tree.Info
}

// notePermissions names a file whose permissions the task changed. It goes
// before the file is read, since reading gives back the access that the task took away.
func (v *view) notePermissions(e entry, summary *Summary) {
	name := string(e.Path)
	left, err := v.roots[0].left.Stat(name)
	if err != nil || e.Unsure || !isFile(patch.ModeOf(left)) {
		return
	}
	if v.changedSpecialBits(e.Before, left) != 0 || isFile(patch.ModeOf(e.Before)) && v.isMeant(name, (left.Mode^e.Before.Mode)&readWriteBits) {
		summary.Permissions.add(withPermissions(name, left))
	}
}

// changedSpecialBits counts a lost bit only under an overlay, since a copy starts without them.
func (v *view) changedSpecialBits(before, left tree.Info) uint32 {
	if v.Method == Copy {
		return left.Mode &^ before.Mode & specialBits
	}
	return (left.Mode ^ before.Mode) & specialBits
}

// isMeant reports whether a name's permissions differ by more than chance. Git and editors write a file anew under
// the umask, and the two usual umasks differ in the group's write bit. A chmod leaves the time of the last write alone.
func (v *view) isMeant(name string, changedBits uint32) bool {
	if changedBits != groupWriteBit {
		return changedBits != 0
	}
	info, err := os.Lstat(v.roots[0].left.Path(name))
	return err != nil || info.ModTime().UnixNano() <= v.firstStarted()
}

func withPermissions(name string, info tree.Info) string {
	return fmt.Sprintf("%s (%03o)", safetext.Clip(name, 300), info.Mode&0o7777)
}

func isFile(mode patch.Mode) bool { return mode == patch.Regular || mode == patch.Executable }

// judgeFolder looks at a folder as the task left it. A copy knows the folders that it began
// with, whatever the user has done to them since. An overlay has only the checkout to go by.
func (w *walker) judgeFolder(name string, left tree.Info, isEmpty bool) {
	before, wasCopied := w.copiedFolders[name]
	if !wasCopied {
		before, _ = w.host.Stat(name) // what cannot be seen counts as absent
	}
	special := w.changedSpecialBits(before, left)
	if !before.IsDir() {
		special &^= unix.S_ISGID // a new folder inherits that one
	}
	isNewAndReadOnly := !before.IsDir() && left.Mode&ownerWriteBit == 0
	switch {
	case name == ".":
	case !before.IsDir() && isEmpty:
		w.oddFolders = append(w.oddFolders, oddFolder{name: name, isEmpty: true})
	case special != 0, isNewAndReadOnly, before.IsDir() && w.isMeant(name, (left.Mode^before.Mode)&folderBits):
		w.oddFolders = append(w.oddFolders, oddFolder{name: name, left: left})
	}
}

// judgeEmptyCopies looks at the folders that were empty when they were copied.
func (w *walker) judgeEmptyCopies() {
	parents := make(map[string]bool)
	for dir := range w.copiedFolders {
		parents[filepath.Dir(dir)] = true
	}
	for _, dir := range slices.Sorted(maps.Keys(w.copiedFolders)) {
		if !parents[dir] && !w.hadFiles(dir) {
			w.judgeEmptyFolder(dir)
		}
	}
}

// judgeEmptyFolder looks at an empty folder of the user's, which the task may have removed.
func (w *walker) judgeEmptyFolder(name string) {
	if left, err := w.left.Stat(name); err == nil && (!left.Exists() || isWhiteout(left)) {
		w.oddFolders = append(w.oddFolders, oddFolder{name: name, isRemoved: true})
	}
}

// noteOddFolders names them, unless git would ignore a file in them.
func (w *walker) noteOddFolders() {
	if len(w.oddFolders) == 0 {
		return
	}
	matcher := w.matcher(afterTask)
	for _, folder := range w.oddFolders {
		switch {
		case matcher.Ignored(filepath.Join(w.path, folder.name, "file")):
		case folder.isRemoved:
			w.summary.EmptyFolders.add("the removal of " + safetext.Clip(folder.name, 300))
		case folder.isEmpty:
			w.summary.EmptyFolders.add(safetext.Clip(folder.name, 300))
		default:
			w.summary.Permissions.add(withPermissions(folder.name+"/", folder.left))
		}
	}
}
