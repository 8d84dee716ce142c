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

// findAnywhere is find for a path that may be in git's folder. If it cannot look, the path counts as present, so that no guard is dropped.
func (t *Toolbox) findAnywhere(files *tree.Tree, path string) (exists, isFolder bool) {
	err := t.lookAt(files, path, func() { exists, isFolder = find(files, path) })
	return exists || err != nil, isFolder
}
