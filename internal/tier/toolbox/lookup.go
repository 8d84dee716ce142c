package toolbox

import (
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/apart"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
)

// lookAt runs work, which looks at one path of a box. The supervisor itself answers for git's folder, so there it asks from a thread apart.
func (t *Toolbox) lookAt(files *tree.Tree, path string, work func()) error {
	holdsPath := func(folder layout.Served) bool { return hostpath.Within(filepath.Join("/", path), folder.Path) }
	if slices.ContainsFunc(t.first.layout.Served, holdsPath) {
		return apart.Run(work, files.Descriptor())
	}
	work()
	return nil
}

// findAnywhere is find for a path that may be in git's folder.
func (t *Toolbox) findAnywhere(files *tree.Tree, path string) (exists, isFolder bool) {
	_ = t.lookAt(files, path, func() { exists, isFolder = find(files, path) }) // what cannot be reached counts as absent
	return exists, isFolder
}
