package gitguard

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

// maxGitDirs bounds the search for worktrees and submodules, in folders that a task can fill.
const maxGitDirs = 2000

// Plan is what the box needs for git. It must be closed when the run is over.
type Plan struct {
	// Repository is zero if the workspace is in none that the box will show.
	Repository Repository
	// Read and Write are the repository's parts outside the workspace.
	Read, Write []string
	Freeze      []string
	// Offer is the user's ignore file.
	Offer []string
	// Config is the box's ~/.gitconfig.
	Config []byte
	// Missing tells the user why git will not work in the box, if it will not.
	Missing string

	dirs     xdg.Dirs
	git      string // "" if there is none
	writable []string
	own      []setting // as git sees them in the workspace
	visited  int
	stubs    stubs
	// commonDirs are the guarded git folders, and originals the guarded files in them.
	commonDirs []string
	originals  map[string]string
}

// Inspect finds the workspace's repository and the user's settings. It changes nothing.
func Inspect(dirs xdg.Dirs, workspace string, writable []string) (*Plan, error) {
	p := &Plan{dirs: dirs, writable: writable}
	repo, dotGit, found := find(workspace, hostpath.Real(dirs.Home))
	if found && (repo.belongsTogether() || hostpath.WithinAny(repo.CommonDir, writable)) {
		p.Repository = repo
		if !hostpath.WithinAny(repo.CommonDir, writable) {
			p.Write = []string{repo.CommonDir}
		}
		// Without the rest of the work tree, git would see every other file as deleted.
		if !hostpath.WithinAny(repo.Top, writable) {
			p.Read = []string{repo.Top}
		}
		p.writable = slices.Concat(writable, p.Write)
	}
	if found && p.Repository.Top == "" {
		p.Missing = fmt.Sprintf("git will not work here: its folder %s is outside the box, and does not name this work tree; if it is yours, grant it with --write", repo.CommonDir)
	} else if other, _, _ := strings.Cut(readLine(filepath.Join(repo.CommonDir, "objects/info/alternates")), "\n"); found && other != "" {
		p.Missing = fmt.Sprintf("git borrows objects from %s; if it cannot find them, grant that with --read", other)
	}
	if found && dotGit != repo.GitDir {
		p.Freeze = append(p.Freeze, dotGit)
	}
	p.git, _ = hostpath.LookPath("git", p.writable)
	settings, err := p.settings(p.Repository.GitDir)
	p.Config = carriedConfig(settings)
	p.Offer = []string{filepath.Join(dirs.Home, ".config/git/ignore")}
	for _, s := range settings {
		if s.key == "core.excludesfile" && s.scope == "global" {
			p.Offer = append(p.Offer, hostpath.Expand(s.value, dirs.Home, dirs.Home))
		}
	}
	p.own = settings
	return p, err
}

func (p *Plan) settings(gitDir string) ([]setting, error) {
	if p.git == "" {
		return nil, nil
	}
	return readConfig(p.git, gitDir)
}

// Guard adds to Freeze all that git reads as configuration or runs as a hook:
// in the workspace's repository, in those that workTrees finds, and in
// their worktrees and submodules. It makes stubs for what is absent.
func (p *Plan) Guard() error {
	if err := p.guardSettings(p.own, p.Repository.Top); err != nil {
		return err
	}
	commonDirs := []string{p.Repository.CommonDir}
	for _, dir := range p.writable {
		for _, top := range p.workTrees(dir) {
			switch dotGit := filepath.Join(top, ".git"); {
			case exists(filepath.Join(dotGit, "HEAD")):
				commonDirs = append(commonDirs, hostpath.Real(dotGit))
			case readLine(dotGit) != "":
				p.Freeze = append(p.Freeze, dotGit)
			case isBare(top):
				commonDirs = append(commonDirs, top)
			}
		}
	}
	slices.Sort(commonDirs)
	for _, dir := range slices.Compact(commonDirs) {
		if !hostpath.WithinAny(dir, p.writable) {
			continue
		}
		p.commonDirs = append(p.commonDirs, dir)
		if err := p.stubs.lock(p.dirs, dir); err != nil {
			return err
		}
		if err := p.guardCommonDir(dir); err != nil {
			return err
		}
	}
	p.remember()
	return nil
}

// Close removes the stubs, unless another run still needs them.
func (p *Plan) Close() { p.stubs.release() }

func (p *Plan) guardCommonDir(dir string) error {
	for _, s := range commonStubs {
		if err := p.freezeOrStub(dir, s); err != nil {
			return err
		}
	}
	p.freezeHooks(filepath.Join(dir, "hooks"))
	if err := p.guardGitDir(dir); err != nil {
		return err
	}
	for _, worktree := range subfolders(filepath.Join(dir, "worktrees")) {
		p.Freeze = append(p.Freeze, filepath.Join(worktree, "commondir"), filepath.Join(worktree, "gitdir"))
		if err := p.guardGitDir(worktree); err != nil {
			return err
		}
	}
	return nil
}

// guardGitDir covers what each work tree has of its own.
func (p *Plan) guardGitDir(dir string) error {
	if err := p.freezeOrStub(dir, worktreeConfigStub); err != nil {
		return err
	}
	top := workTreeOf(dir)
	if top != "" && readLine(filepath.Join(top, ".git")) != "" {
		p.Freeze = append(p.Freeze, filepath.Join(top, ".git"))
	} else if top == "" && filepath.Base(dir) == ".git" {
		top = filepath.Dir(dir)
	}
	// Git is asked only where the answer can matter; there may be hundreds of submodules.
	text := strings.ToLower(readText(filepath.Join(dir, "config")) + readText(filepath.Join(dir, "config.worktree")))
	if dir != p.Repository.GitDir && (strings.Contains(text, "hookspath") || strings.Contains(text, "include")) {
		settings, err := p.settings(dir)
		if err != nil {
			return err
		}
		if err := p.guardSettings(settings, top); err != nil {
			return err
		}
	}
	return p.guardSubmodules(filepath.Join(dir, "modules"))
}

// guardSubmodules descends, because a submodule's name may hold slashes.
func (p *Plan) guardSubmodules(dir string) error {
	for _, sub := range subfolders(dir) {
		if p.visited++; p.visited > maxGitDirs {
			return cure.With(fmt.Errorf("%s holds more than %d folders, too many to guard", dir, maxGitDirs),
				"Remove those that are no submodule of yours")
		}
		guard := p.guardSubmodules
		if exists(filepath.Join(sub, "HEAD")) || exists(filepath.Join(sub, "config")) {
			guard = p.guardCommonDir
		}
		if err := guard(sub); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) guardSettings(settings []setting, top string) error {
	hooks := ""
	for _, s := range settings {
		if s.file != "" {
			p.Freeze = append(p.Freeze, s.file)
		}
		if s.key == "core.hookspath" && top != "" && s.value != "" {
			hooks = hostpath.Expand(s.value, p.dirs.Home, top)
		}
		if s.isInclude() {
			if err := p.freezeExisting(hostpath.Expand(s.value, p.dirs.Home, filepath.Dir(s.file)), s.key, "touch"); err != nil {
				return err
			}
		}
	}
	if hooks == "" {
		return nil
	}
	p.freezeHooks(hooks)
	// Husky's hooks in .husky/_ only hand over to the scripts beside that folder.
	if filepath.Base(hooks) == "_" && filepath.Base(filepath.Dir(hooks)) == ".husky" {
		hooks = filepath.Dir(hooks)
	}
	return p.freezeExisting(hooks, "core.hooksPath", "mkdir -p")
}

// freezeExisting fails where the task could create the path, since a mount
// cannot guard what is absent and no stub may appear in the work tree.
func (p *Plan) freezeExisting(path, key, create string) error {
	p.Freeze = append(p.Freeze, path)
	if real := hostpath.Real(path); !exists(real) && hostpath.WithinAny(real, p.writable) {
		return cure.With(fmt.Errorf("git's %s names %s, which does not exist, so the task could create it and git would later run what it says", key, path),
			"Create it (%s %s), or unset the key", create, path)
	}
	return nil
}

// freezeHooks covers hooks that are links to scripts elsewhere.
func (p *Plan) freezeHooks(dir string) {
	entries, _ := os.ReadDir(dir) // an absent folder has no hooks
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink != 0 {
			p.Freeze = append(p.Freeze, filepath.Join(dir, entry.Name()))
		}
	}
}

func subfolders(dir string) []string {
	if hostpath.Real(dir) != dir {
		return nil // a link, which a task may have aimed at any folder
	}
	entries, _ := os.ReadDir(dir)
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs
}
