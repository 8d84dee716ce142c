package workspace

import (
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// maxPath leaves room, within the kernel's limit, for the path of the checkout.
const maxPath = 3072

// walker finds the files that the task may have changed.
type walker struct {
	*view
	root
	summary *Summary
	found   []entry
	outset  *outset // for an overlay
	// copiedFolders are as they were when a copy was made. An earlier Postern noted none.
	copiedFolders map[string]tree.Info
	oddFolders    []oddFolder
	// gitFolders are those that the walk has met and passed over.
	gitFolders []string
	// hadFiles reports whether a folder was there when the run began, and was not empty.
	hadFiles func(dir string) bool
}

// walk finds them, in order of path. For an overlay it reads only the
// upper layer and what that removes, however large the workspace is.
func (v *view) walk(summary *Summary) (*walker, error) {
	w := &walker{view: v, root: v.roots[0], summary: summary}
	if v.Method == Overlay {
		w.outset = v.outset()
		w.hadFiles = w.outset.hadFiles
		w.upperFolder(".", false)
	} else if err := w.compareCopy(); err != nil {
		return nil, err
	}
	slices.SortFunc(w.found, byPath)
	return w, nil
}

// receivingFolders returns the user's folders to which these entries add files.
func (w *walker) receivingFolders(entries []entry) (folders []wire.Text) {
	seen := map[string]bool{".": true}
	for _, e := range entries {
		for dir := path.Dir(string(e.Path)); !e.Before.Exists() && !seen[dir]; dir = path.Dir(dir) {
			seen[dir] = true
			if w.hadFiles(dir) {
				folders = append(folders, wire.Text(dir))
			}
		}
	}
	return folders
}

// list returns what a folder holds that may be part of a patch.
func (w *walker) list(t *tree.Tree, dir string) []string {
	var left tree.Info
	if t == w.left {
		left, _ = t.Stat(dir) // listing it reports a failure
		makeReadable(t.Path(dir))
	}
	names, err := t.List(dir)
	if err != nil {
		w.summary.leaveOut(dir, reason(err))
	}
	if err == nil && left.IsDir() {
		w.judgeFolder(dir, left, len(names) == 0)
	}
	if t == w.host && err == nil && len(names) == 0 {
		w.judgeEmptyFolder(dir)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		if len(name) > maxPath {
			w.summary.leaveOut(name, "its path is too long")
		}
		if w.isGitFolder(name) {
			w.gitFolders = append(w.gitFolders, name)
		}
		return len(name) > maxPath || w.isPrivate(name)
	})
}

func (w *walker) stat(t *tree.Tree, name string) tree.Info {
	info, err := t.Stat(name)
	if err != nil {
		w.summary.leaveOut(name, reason(err))
	}
	return info
}

// each calls visit for everything but folders, at or under a name.
func (w *walker) each(t *tree.Tree, name string, visit func(string, tree.Info)) {
	if info := w.stat(t, name); info.IsDir() {
		for _, child := range w.list(t, name) {
			w.each(t, child, visit)
		}
	} else if info.Exists() {
		visit(name, info)
	}
}

// addCovered adds a name that the upper layer decides. now is the host's file of that name, if it has one.
func (w *walker) addCovered(name string, now tree.Info) {
	e := entry{Path: wire.Text(name), Before: now}
	was := w.outset.at(name)
	// Without any survey, every file that the task added to a changed folder would be in doubt.
	if was.kind == unknown && !w.Surveyed && !now.Exists() {
		was.kind = nothing
	}
	if was.kind == unknown || was.kind == aFile {
		e.Unsure = !was.untouched
		w.found = append(w.found, e)
		return
	}
	// If the host has such a file, the user made it during the run. It is then none of the task's business,
	// unless the task removed that very name. If both made one, applying shows the conflict.
	after := w.stat(w.left, name)
	switch {
	case isWhiteout(after):
		e.Unsure = true
	case after.Exists() && !after.IsDir():
		e.Before = tree.Info{}
	default:
		return
	}
	w.found = append(w.found, e)
}

// upperFolder walks a folder of the upper layer, which may replace the host's.
func (w *walker) upperFolder(dir string, replaces bool) {
	names := w.list(w.left, dir)
	replaces = replaces || isOpaque(w.left, dir)
	if replaces && w.stat(w.host, dir).IsDir() {
		for _, name := range w.list(w.host, dir) {
			if _, kept := slices.BinarySearch(names, name); !kept {
				w.each(w.host, name, w.addCovered)
			}
		}
	}
	for _, name := range names {
		before := w.stat(w.host, name)
		after := w.stat(w.left, name)
		if !before.IsDir() || !after.IsDir() {
			w.each(w.host, name, w.addCovered)
		}
		hostHasFile := before.Exists() && !before.IsDir() // then it has just been added
		if after.IsDir() {
			w.upperFolder(name, replaces)
		} else if !isWhiteout(after) && !hostHasFile {
			w.addCovered(name, tree.Info{})
		}
	}
}

// compareCopy finds the files that are new in the copy, or no longer as they were copied.
func (w *walker) compareCopy() error {
	entries, err := readJSON[[]entry](w.scratch.path(copiedFile))
	copied := make(map[string]entry, len(entries))
	folders := map[string]bool{".": true}
	w.copiedFolders = make(map[string]tree.Info)
	for _, e := range entries {
		if e.Before.IsDir() {
			w.copiedFolders[string(e.Path)] = e.Before
			continue
		}
		copied[string(e.Path)] = e
		for dir := path.Dir(string(e.Path)); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	w.hadFiles = func(dir string) bool { return folders[dir] }
	w.each(w.left, ".", func(name string, after tree.Info) {
		if e, known := copied[name]; !known {
			w.found = append(w.found, entry{Path: wire.Text(name)})
		} else if e.Copy == after {
			delete(copied, name)
		}
	})
	for name, e := range copied {
		if !w.isPassedOver(name) {
			w.found = append(w.found, e)
		}
	}
	w.judgeEmptyCopies()
	return err
}

// isPassedOver reports whether list leaves out a name, or a folder above it.
func (w *walker) isPassedOver(name string) bool {
	for ; name != path.Dir(name); name = path.Dir(name) {
		if len(name) > maxPath || w.isPrivate(name) {
			return true
		}
	}
	return false
}

// makeReadable gives back the owner's access to a file or folder that the task took
// it from. Nothing on the way to it may be a symlink, or change meanwhile.
func makeReadable(full string) {
	var stat unix.Stat_t
	if unix.Lstat(full, &stat) != nil {
		return
	}
	needed := map[uint32]uint32{unix.S_IFDIR: 0o500, unix.S_IFREG: 0o400}[stat.Mode&unix.S_IFMT]
	if stat.Mode&needed != needed {
		_ = unix.Chmod(full, stat.Mode&0o777|needed) // reading it reports a failure
	}
}

// reason words an error for a list that names the file already.
func reason(err error) string {
	if errors.Is(err, tree.ErrTooLarge) {
		return "it is larger than " + Size(patch.MaxFileSize)
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno.Error()
	}
	return err.Error()
}
