// Package gitguard lets git work in the box, and keeps the task from changing
// what the user's own git would later run.
package gitguard

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/postern/postern/internal/git/ignore"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

const maxFileSize = 1 << 20

// Repository is the checkout around a workspace. Paths have no symlinks.
type Repository struct {
	Top string // of the work tree
	// GitDir holds HEAD and the index; CommonDir the objects, config and
	// hooks. They differ in a linked worktree.
	GitDir, CommonDir string
}

// find looks upwards for a checkout of the user's, short of the home folder.
// It reads files and runs nothing, and believes a pointer to a folder
// elsewhere only if that folder points back: a task can write such pointers.
func find(workspace, home string) (repo Repository, dotGit string, ok bool) {
	for top := workspace; !hostpath.Within(home, top); top = filepath.Dir(top) {
		dotGit := filepath.Join(top, ".git")
		info, err := os.Lstat(dotGit)
		if err != nil {
			continue
		}
		if stat, _ := info.Sys().(*syscall.Stat_t); top != workspace && int(stat.Uid) != os.Geteuid() {
			break
		}
		gitDir := hostpath.Real(dotGit)
		if pointer, isFile := strings.CutPrefix(readLine(dotGit), "gitdir: "); isFile {
			gitDir = resolve(top, pointer)
		}
		if !exists(filepath.Join(gitDir, "HEAD")) {
			continue
		}
		repo := Repository{Top: top, GitDir: gitDir, CommonDir: gitDir}
		if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" && resolve(gitDir, readLine(filepath.Join(gitDir, "commondir"))) == filepath.Dir(parent) {
			repo.CommonDir = filepath.Dir(parent)
		}
		return repo, dotGit, true
	}
	return Repository{}, "", false
}

// Tracks reports whether a file of the workspace is in git's index.
func Tracks(dirs xdg.Dirs, workspace, name string) bool {
	repo, _, found := find(workspace, hostpath.Real(dirs.Home))
	read := func(path string) []byte {
		const maxIndex = 1 << 30
		data, _ := hostpath.ReadFile(path, maxIndex) // an unreadable index tracks nothing
		return data
	}
	return found && ignore.New(read, ignore.Repository(repo), "").Tracked(filepath.Join(workspace, name))
}

// belongsTogether reports whether the git folder is the work tree's own or names it as its work tree.
func (r Repository) belongsTogether() bool {
	return hostpath.Within(r.CommonDir, r.Top) || workTreeOf(r.GitDir) == r.Top
}

// workTreeOf returns the work tree that a worktree's or a submodule's git folder names, or "".
func workTreeOf(gitDir string) string {
	if dotGit := readLine(filepath.Join(gitDir, "gitdir")); dotGit != "" {
		return resolve(gitDir, filepath.Dir(dotGit))
	}
	for line := range strings.Lines(readText(filepath.Join(gitDir, "config"))) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "worktree" {
			return resolve(gitDir, strings.Trim(strings.TrimSpace(value), `"`))
		}
	}
	return ""
}

func resolve(base, path string) string {
	if !filepath.IsAbs(path) {
		path = base + "/" + path
	}
	return hostpath.Real(path)
}

// readText returns "" for whatever is not a small regular file.
func readText(path string) string {
	data, _ := hostpath.ReadFile(path, maxFileSize)
	return string(data)
}

func readLine(path string) string { return strings.TrimRight(readText(path), "\r\n") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
