package ignore

import (
	"path"
	"strings"
	"sync"
)

// Reader returns the content of the regular file at an absolute path, or nil.
type Reader func(path string) []byte

// Repository locates a work tree and its git folders, which are empty if it has none.
type Repository struct {
	Top       string
	GitDir    string
	CommonDir string
}

// Matcher judges the files of one work tree, and of the repositories nested in it.
type Matcher struct {
	read    Reader
	global  rules
	folders map[string]*folder
}

type folder struct {
	path    string
	parent  *folder // nil at the top of a repository
	rules   rules
	ignored bool
	repo    *repository
}

type repository struct {
	top      string
	excludes rules
	tracked  func() map[string]bool
}

// New returns a Matcher. global is the text of the user's own ignore file.
func New(read Reader, repo Repository, global string) *Matcher {
	m := &Matcher{read: read, global: parseRules(global)}
	m.folders = map[string]*folder{repo.Top: m.top(repo)}
	return m
}

// Ignored reports whether a file matches the ignore rules and is not tracked.
// Its path is absolute, and under the top.
func (m *Matcher) Ignored(file string) bool {
	return m.matches(m.folder(path.Dir(file)), file, false) && !m.Tracked(file)
}

// Tracked reports whether a file is in the index of its repository.
func (m *Matcher) Tracked(file string) bool {
	repo := m.folder(path.Dir(file)).repo
	return repo.tracked()[file[len(repo.top)+1:]]
}

// matches applies git's order: the nearest .gitignore first, then info/exclude, then the user's own file.
func (m *Matcher) matches(parent *folder, name string, isFolder bool) bool {
	if parent.ignored {
		return true
	}
	for f := parent; f != nil; f = f.parent {
		if ignored, decided := f.rules.decide(name[len(f.path)+1:], isFolder); decided {
			return ignored
		}
	}
	relative := name[len(parent.repo.top)+1:]
	ignored, decided := parent.repo.excludes.decide(relative, isFolder)
	if !decided {
		ignored, _ = m.global.decide(relative, isFolder)
	}
	return ignored
}

func (m *Matcher) folder(dir string) *folder {
	if f := m.folders[dir]; f != nil {
		return f
	}
	parent := m.folder(path.Dir(dir))
	f := &folder{path: dir, parent: parent, repo: parent.repo, ignored: m.matches(parent, dir, true)}
	if !f.ignored {
		if gitDir := m.gitDirOf(dir); gitDir != "" {
			f = m.top(Repository{Top: dir, GitDir: gitDir, CommonDir: gitDir})
		} else {
			f.rules = parseRules(string(m.read(dir + "/.gitignore")))
		}
	}
	m.folders[dir] = f
	return f
}

func (m *Matcher) gitDirOf(dir string) string {
	if m.read(dir+"/.git/HEAD") != nil {
		return dir + "/.git"
	}
	dotGit := strings.TrimSpace(string(m.read(dir + "/.git")))
	pointer, isPointer := strings.CutPrefix(dotGit, "gitdir: ")
	switch {
	case !isPointer:
		return ""
	case path.IsAbs(pointer):
		return path.Clean(pointer)
	}
	return path.Join(dir, pointer)
}

func (m *Matcher) top(repo Repository) *folder {
	r := &repository{top: repo.Top, tracked: func() map[string]bool { return nil }}
	if repo.GitDir != "" {
		r.excludes = parseRules(string(m.read(repo.CommonDir + "/info/exclude")))
		r.tracked = sync.OnceValue(func() map[string]bool { return trackedPaths(m.read, repo.GitDir) })
	}
	return &folder{path: repo.Top, repo: r, rules: parseRules(string(m.read(repo.Top + "/.gitignore")))}
}
