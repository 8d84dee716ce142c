package throwaway

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
)

// Limits bound what is kept of one run.
type Limits struct {
	// Bytes counts a sparse file at its full length.
	Bytes int64
	// Entries counts the files and folders that are looked at.
	Entries int
}

// DefaultLimits returns the limits that docs/home.md states.
func DefaultLimits() Limits { return Limits{Bytes: 1 << 30, Entries: 200_000} }

// Box says where things were in the box, by real paths.
type Box struct {
	Home, Workspace string
	// Furniture holds the paths that Postern made. It is nil if they are not known.
	Furniture map[string]bool
	// Copies holds the first content of the Furniture that is kept if the task changes it.
	Copies map[string][]byte
}

// pathOf returns where a name, which starts with its Folder, was in the box.
func (b Box) pathOf(name string) string {
	folder, below, _ := strings.Cut(name, "/")
	return path.Join(Folder(folder).path(b.Home), below)
}

// keeper moves one run's files from its Disk to the folder that keeps them.
type keeper struct {
	from   *tree.Tree
	to     string
	box    Box
	limits Limits
	// entries and glances count what has been looked at, in the folders that are kept and in the others.
	entries, glances int
	// queue holds the folders that are to be kept, and are yet to be listed.
	queue []string
	files []file
	// worktrees are kept from folders that are not. Of unwanted, nothing is kept.
	worktrees, unwanted []string
	left                record.Leftovers
}

// Clear moves the task's work to the folder to, which it makes only if there is
// any, and removes the rest. No process of the task may be left. What arrives is
// plain files and folders that only the user can read, and no repository that git
// would open. After an error, the files that could not be moved are still in Dir.
func (d *Disk) Clear(to string, box Box, limits Limits) (record.Leftovers, error) {
	defer d.lock.Close()
	if d.isUntouched(box) {
		return record.Leftovers{}, d.retire()
	}
	// The task may have filled the disk. Half of the reserve is for moving its files, and half for the record.
	d.shrinkReserveIfFull(reserveSize / 2)
	k := &keeper{to: to, box: box, limits: limits}
	err := d.keep(k)
	d.shrinkReserveIfFull(0)
	if err != nil {
		return k.left, err
	}
	for _, folder := range d.folders {
		if err := d.scrub(folder); err != nil {
			return k.left, err
		}
	}
	return k.left, d.retire()
}

// keep removes what is not kept before it moves the rest, which takes some room.
func (d *Disk) keep(k *keeper) (err error) {
	var kept []Folder
	for _, folder := range d.folders {
		if !folder.isTemporary() {
			kept = append(kept, folder)
		} else if err := d.scrub(folder); err != nil {
			return err
		}
	}
	k.from, err = tree.Open(d.dir)
	if err != nil {
		return err
	}
	defer k.from.Close()
	if err := k.survey(kept); err != nil {
		return err
	}
	if d.IsFull() { // otherwise scrub does this, and spares the skeleton
		for _, name := range k.unwanted {
			if err := removeAll(filepath.Join(d.dir, name)); err != nil {
				return err
			}
		}
	}
	if err := k.dropLargest(); err != nil {
		return err
	}
	return k.moveFiles()
}

// dropLargest removes files until the rest fit, so that a download does not cost a note its place.
func (k *keeper) dropLargest() error {
	slices.SortFunc(k.files, func(a, b file) int {
		return cmp.Or(cmp.Compare(a.info.Size, b.info.Size), strings.Compare(a.name, b.name))
	})
	room := k.limits.Bytes
	fitting := 0
	for fitting < len(k.files) && k.files[fitting].info.Size <= room {
		room -= k.files[fitting].info.Size
		fitting++
	}
	for _, f := range slices.Backward(k.files[fitting:]) {
		k.noteChange(f.name, "not kept: it was over the size limit")
		if err := k.from.At("remove", f.name, func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) }); err != nil {
			return err
		}
	}
	k.files = k.files[:fitting]
	return nil
}

func (k *keeper) moveFiles() error {
	sums := make(map[string]record.Kept)
	defer k.noteKept(sums)
	// The new names depend on each file's neighbours, so they are chosen before any file moves.
	names := make([]string, len(k.files))
	for i, f := range k.files {
		names[i] = k.harmlessName(f.name)
	}
	for i, f := range k.files {
		if err := k.move(f, filepath.Join(k.to, names[i])); err != nil {
			return err
		}
		folder, below, _ := strings.Cut(f.name, "/")
		entry, _, _ := strings.Cut(below, "/")
		top := path.Join(folder, entry)
		sum := sums[top]
		sum.Files++
		sum.Bytes += uint64(f.info.Size)
		sums[top] = sum
	}
	return nil
}

// harmlessName renames the files by which git knows a repository. Git would run what the
// repository's config names, even for the prompt of a shell that only enters the folder.
func (k *keeper) harmlessName(name string) string {
	dir, base := path.Split(name)
	isHead := strings.EqualFold(base, "HEAD") && (k.exists(dir+"objects") || k.exists(dir+"commondir"))
	if !isHead && !strings.EqualFold(base, ".git") {
		return name
	}
	renamed := name + ".kept"
	for k.exists(renamed) && len(path.Base(renamed)) < unix.NAME_MAX {
		renamed += "_"
	}
	k.noteChange(name, "kept as "+path.Base(renamed)+", so that git runs nothing from there")
	return renamed
}

func (k *keeper) exists(name string) bool {
	info, _ := k.from.Stat(name)
	return info.Exists()
}

func (k *keeper) move(f file, target string) error {
	const ownerRuns = 0o100
	mode := 0o600 | f.info.Mode&ownerRuns
	if err := k.chmod(f.name, mode); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	err := k.from.At("move", f.name, func(dir int, base string) error {
		return unix.Renameat(dir, base, unix.AT_FDCWD, target)
	})
	if errors.Is(err, unix.EXDEV) {
		return k.copy(f.name, target, os.FileMode(mode))
	}
	return err
}

// copy is for a record on another file system. It leaves no half of a file there.
func (k *keeper) copy(name, target string, mode os.FileMode) error {
	source, err := k.from.OpenFile(name, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	if err := errors.Join(err, copied.Close()); err != nil {
		return errors.Join(err, os.Remove(target))
	}
	return nil
}

// maxListed bounds each list of the Leftovers.
const maxListed = 1000

// shown spells a name for the user. It is escaped here, because JSON cannot hold every name.
func shown(name string) string {
	folder, below, _ := strings.Cut(name, "/")
	return safetext.Escape(path.Join(Folder(folder).path("~"), below))
}

func (k *keeper) noteKept(sums map[string]record.Kept) {
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		if len(k.left.Kept) == maxListed {
			k.left.MoreKept++
			continue
		}
		sum := sums[name]
		sum.Path = shown(name)
		k.left.Kept = append(k.left.Kept, sum)
	}
}

func (k *keeper) noteChange(name, how string) {
	if len(k.left.Changed) == maxListed {
		k.left.MoreChanged++
		return
	}
	k.left.Changed = append(k.left.Changed, record.Changed{Path: shown(name), How: safetext.Escape(how)})
}

func (k *keeper) noteDropped(name string) {
	switch {
	case !k.losesFiles(name):
	case len(k.left.Dropped) == maxListed:
		k.left.MoreDropped++
	default:
		k.left.Dropped = append(k.left.Dropped, shown(name))
	}
}
