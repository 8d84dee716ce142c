package throwaway

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// This file looks into the folders that are not kept. A task can make any
// number of them, so all of it shares one bound.

const (
	maxGlances = 20_000
	// maxGlancesAtOne keeps a large cache from costing the other folders their turn.
	maxGlancesAtOne = 2000
	namesAtAGlance  = 64
)

// passOver keeps nothing of an entry but the git worktrees in it. Agents
// make those in their own folders, as in ~/.codex/worktrees/ID/shop.
func (k *keeper) passOver(name string) {
	for _, programs := range programFolders {
		if programs == name || path.Dir(programs) == name && k.isFolder(name) {
			k.noteDropped(programs)
		}
	}
	before := len(k.worktrees)
	queue := []string{name}
	for i := 0; i < min(len(queue), maxGlancesAtOne); i++ {
		dir := queue[i]
		if k.isWorktree(dir) {
			k.worktrees = append(k.worktrees, dir)
			k.queue = append(k.queue, dir)
			continue
		}
		entries, _ := k.glance(dir)
		for _, entry := range entries {
			if entry.IsDir() && len(dir) < maxPath && !k.box.Furniture[k.box.pathOf(path.Join(dir, entry.Name()))] {
				queue = append(queue, path.Join(dir, entry.Name()))
			}
		}
	}
	if len(k.worktrees) == before {
		k.unwanted = append(k.unwanted, name)
	}
}

// isFolder is false, for one, of the device that the home's overlay leaves in the place of a removed folder.
func (k *keeper) isFolder(name string) bool {
	info, err := k.from.Stat(name)
	return err != nil || info.IsDir()
}

// isWorktree knows the .git file that `git worktree add` makes. A clone has a
// folder there, and a submodule has a file that leads elsewhere.
func (k *keeper) isWorktree(dir string) bool {
	marker, _ := k.from.Read(path.Join(dir, ".git"), unix.PathMax) // most folders have none
	return bytes.HasPrefix(marker, []byte("gitdir: ")) && bytes.Contains(marker, []byte("/worktrees/"))
}

// glance returns the first entries of a folder. isAll is false if there may be others.
func (k *keeper) glance(dir string) (entries []fs.DirEntry, isAll bool) {
	k.glances++
	if k.glances > maxGlances {
		return nil, false
	}
	folder, err := k.from.OpenFile(dir, unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, errors.Is(err, fs.ErrNotExist)
	}
	defer folder.Close()
	entries, _ = folder.ReadDir(namesAtAGlance) // an empty folder gives EOF
	return entries, len(entries) < namesAtAGlance
}

// losesFiles is false for a folder that holds only the way to a grant, or to a worktree that is kept.
func (k *keeper) losesFiles(dir string) bool {
	if k.box.Furniture[k.box.pathOf(dir)] || slices.Contains(k.worktrees, dir) {
		return false
	}
	entries, isAll := k.glance(dir)
	return !isAll || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		name := path.Join(dir, entry.Name())
		if entry.IsDir() {
			return k.losesFiles(name)
		}
		return !k.box.Furniture[k.box.pathOf(name)]
	})
}
