package workspace

import (
	"compress/zlib"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
)

// foldersWithCommits returns each git folder in which the task left a commit or a tag that the
// checkout lacks. It goes by git's objects, so it also finds those that no branch leads to.
func (s scratch) foldersWithCommits(st state) (gitDirs []string) {
	for root := range st.Roots {
		gitDirs = slices.AppendSeq(gitDirs, maps.Keys(s.foldersWithCommitsIn(st, root)))
	}
	slices.Sort(gitDirs)
	return gitDirs
}

func (s scratch) holdsCommits(st state) bool { return len(s.foldersWithCommits(st)) > 0 }

func (s scratch) foldersWithCommitsIn(st state, root int) map[string]bool {
	left, err := tree.Open(s.files(root))
	if err != nil {
		return nil
	}
	defer left.Close()
	checkout := st.placeOf(root)
	found := make(map[string]bool)
	// Writing the patch tells of the folders that cannot be read.
	_ = filepath.WalkDir(s.files(root), func(full string, _ fs.DirEntry, _ error) error {
		name := strings.TrimPrefix(full, s.files(root)+"/")
		file := string(st.Roots[root]) + "/" + name
		gitDir := path.Dir(path.Dir(path.Dir(file)))
		if found[gitDir] || !st.isObjectFile(file) {
			return nil
		}
		// Git touches an object that it would write again, and an overlay then copies it.
		info, _ := left.Stat(name)
		isNew := info.HasContent() && info.Changed > st.Started && !hostpath.Exists(filepath.Join(checkout, name))
		id := path.Base(path.Dir(name)) + path.Base(name)
		if isNew && !slices.Contains(st.Merged, id) && mayHoldCommit(left, name) {
			found[gitDir] = true
		}
		return nil
	})
	return found
}

// isObjectFile is true of a path such as .git/objects/1f/NAME or .git/objects/pack/NAME.
func (s state) isObjectFile(file string) bool {
	if path.Base(path.Dir(path.Dir(file))) != "objects" {
		return false
	}
	return strings.Contains(file, "/.git/") || s.CommonDir != "" && hostpath.Within(file, string(s.CommonDir))
}

// mayHoldCommit is true of a loose commit or tag, and of any pack.
func mayHoldCommit(files *tree.Tree, name string) bool {
	if path.Ext(name) == ".pack" {
		return true
	}
	file, err := files.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return true
	}
	defer file.Close()
	const maxDeflatedHeader = 4096
	object, err := zlib.NewReader(io.LimitReader(file, maxDeflatedHeader))
	if err != nil {
		return false
	}
	header := make([]byte, len("commit "))
	_, _ = io.ReadFull(object, header) // what is too short is no commit
	kind, _, _ := strings.Cut(string(header), " ")
	return kind == "commit" || kind == "tag"
}
