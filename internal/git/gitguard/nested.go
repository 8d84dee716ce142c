package gitguard

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/postern/postern/internal/sys/hostpath"
)

// maxNeighbours keeps the start time from growing with the workspace.
const maxNeighbours = 256

// workTrees lists where a repository may be in a writable folder: at its top,
// at its submodules' paths or, if the folder is in no repository, one level down.
func (p *Plan) workTrees(dir string) []string {
	tops := []string{dir}
	if top := p.Repository.Top; top != "" && hostpath.Within(dir, top) {
		tops = []string{top, dir}
	} else if !exists(filepath.Join(dir, ".git")) {
		tops = append(tops, neighbours(dir)...)
	}
	for i := 0; i < len(tops) && len(tops) < maxGitDirs; i++ {
		for line := range strings.Lines(readText(filepath.Join(tops[i], ".gitmodules"))) {
			key, value, _ := strings.Cut(line, "=")
			path := filepath.Join(tops[i], strings.Trim(strings.TrimSpace(value), `"`))
			if strings.EqualFold(strings.TrimSpace(key), "path") && path != tops[i] && hostpath.Within(path, tops[i]) && hostpath.Real(path) == path {
				tops = append(tops, path)
			}
		}
	}
	return tops
}

func neighbours(dir string) []string {
	folder, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer folder.Close()
	entries, _ := folder.ReadDir(maxNeighbours) // an empty folder is an error here
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs
}

func isBare(dir string) bool {
	return exists(filepath.Join(dir, "HEAD")) && exists(filepath.Join(dir, "objects")) && exists(filepath.Join(dir, "refs"))
}
