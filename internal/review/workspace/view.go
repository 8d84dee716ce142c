package workspace

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/postern/postern/internal/git/ignore"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
)

// view is a scratch folder opened beside the checkout, after the task has ended.
type view struct {
	state
	scratch   scratch
	roots     []root // the workspace is the first
	originals *originals
}

// root is a folder of the host's, and the files that the task left in its place.
type root struct {
	path       string // as it was when the run began
	host, left *tree.Tree
}

func (s scratch) view() (*view, error) {
	st, err := s.state()
	if err != nil {
		return nil, err
	}
	return s.viewOf(st)
}

func (s scratch) viewOf(st state) (v *view, err error) {
	v = &view{state: st, scratch: s}
	if v.originals, err = s.openOriginals(maxKeptIgnored); err != nil {
		return nil, err
	}
	for i, dir := range st.Roots {
		host, hostErr := tree.Open(v.placeOf(i))
		left, leftErr := s.openFiles(i)
		v.roots = append(v.roots, root{path: string(dir), host: host, left: left})
		if errors.Is(hostErr, fs.ErrNotExist) {
			hostErr = cure.With(hostErr, "If you have moved that folder, run the command in its new place")
		}
		err = errors.Join(err, hostErr, leftErr)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// openFiles follows no link inside the record, which may lie where a later task could write.
func (s scratch) openFiles(root int) (*tree.Tree, error) {
	files := scratchOf(hostpath.Real(filepath.Dir(string(s)))).files(root)
	if hostpath.Real(files) == files {
		makeReadable(files)
	}
	return tree.OpenReal(files)
}

func (v *view) close() {
	v.originals.Close()
	for _, r := range v.roots {
		r.host.Close()
		if r.left != nil {
			r.left.Close()
		}
	}
}

// locate returns the root that holds a full path, and the path's name in it.
func (v *view) locate(file string) (r root, name string, found bool) {
	for _, r := range v.roots {
		if file != r.path && hostpath.Within(file, r.path) {
			return r, file[len(r.path)+1:], true
		}
	}
	return root{}, "", false
}

// moment chooses between the checkout's files and those that the task left.
type moment int

const (
	beforeTask moment = iota
	afterTask
)

// reader reads git's own files, as the checkout has them or as the task left them.
func (v *view) reader(when moment) ignore.Reader {
	const maxIgnoreFile = 1 << 20
	room := int64(512 << 20) // in all; an index can be large
	return func(file string) (content []byte) {
		r, name, found := v.locate(file)
		if !found {
			// Of the host's other files, only the ignore files above the workspace count.
			if path.Base(file) == ".gitignore" && hostpath.Within(string(v.Roots[0]), path.Dir(file)) {
				relative, _ := filepath.Rel(v.roots[0].path, file)
				content, _ = hostpath.ReadFile(v.roots[0].host.Path(relative), maxIgnoreFile)
			}
			return content
		}
		source := r.host
		if when == afterTask && (v.Method == Copy || covers(r.left, name)) {
			source = r.left
		}
		if info, _ := source.Stat(name); !info.IsLink() {
			content, _ = source.Read(name, room) // what is unreadable ignores nothing
			room -= int64(len(content))
		}
		return content
	}
}

// matcher judges by the ignore files and the index of the checkout, or by those that the task left.
func (v *view) matcher(when moment) *ignore.Matcher {
	repo := ignore.Repository{Top: string(v.Top), GitDir: string(v.GitDir), CommonDir: string(v.CommonDir)}
	return ignore.New(v.reader(when), repo, string(v.GlobalIgnore))
}

// covers reports whether an upper layer decides what is at a name.
func covers(upper *tree.Tree, name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if info, _ := upper.Stat(name); info.Exists() && (!info.IsDir() || isOpaque(upper, name)) {
			return true
		}
	}
	return false
}
