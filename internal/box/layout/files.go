package layout

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/postern/postern/internal/sys/hostpath"
)

// Staging is where the box's helper keeps OwnFiles, in its own mount
// namespace. bwrap needs nothing of the /dev/pts that this covers.
const Staging = "/dev/pts"

// StagedOwnDir is the source of OwnDir.
const StagedOwnDir = Staging + "/own"

// The names of what a hidden file and a hidden folder show, in OwnDir.
const (
	EmptyFile   = "empty"
	EmptyFolder = "empty.d"
)

func (b *builder) addFiles() error {
	b.add(ReadOnly, StagedOwnDir, OwnDir)
	maps.Copy(b.OwnFiles, b.spec.OwnFiles)
	for path, content := range b.spec.HomeFiles {
		if b.mountOver(path).Kind == Empty {
			b.HomeFiles[path] = content
		}
	}
	for i, path := range slices.Sorted(maps.Keys(b.spec.Replace)) {
		name := strconv.Itoa(i) + "-" + filepath.Base(path)
		b.OwnFiles[name] = b.spec.Replace[path]
		// The last element is covered even if it is a link, whatever that points to.
		path = filepath.Join(hostpath.Real(filepath.Dir(path)), filepath.Base(path))
		_, err := os.Lstat(path)
		switch {
		case err == nil && b.Shows(path):
			b.guard(Guard{Kind: Replace, Path: path, Source: name})
			continue
		case errors.Is(err, fs.ErrNotExist) && b.Shows(path):
			if err := b.takeApart(filepath.Dir(path)); err != nil {
				return err
			}
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		}
		b.add(Link, filepath.Join(OwnDir, name), path)
	}
	return nil
}

// takeApart shows a system folder entry by entry, which is slower, so that a
// file that the host lacks can be added to it.
func (b *builder) takeApart(dir string) error {
	if b.mountOver(dir).Path != dir {
		if err := b.takeApart(filepath.Dir(dir)); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // the host may lack the folder too
		return err
	}
	b.Mounts = slices.DeleteFunc(b.Mounts, func(m Mount) bool { return m.Path == dir })
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if target, err := os.Readlink(path); err == nil {
			b.add(Link, target, path)
		} else {
			b.add(System, path, path)
		}
	}
	return nil
}
