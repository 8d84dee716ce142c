package gitguard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/git/gitconfig"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// A mount does not stop its file from being replaced from another mount
// namespace: by the user's git on the host, but also by a task that made a
// namespace of its own. Nothing tells the two apart, so a replacement is judged
// by what it says.

// harmlessKeys are what everyday git commands set. None of them names a program
// or a file to read. A "*" stands for any subsection or name.
var harmlessKeys = []string{
	"advice.*", "branch.*", "color.*", "feature.*", "github.*", "gitkraken.*", "gui.*",
	"index.*", "log.*", "maintenance.*", "rerere.*", "status.*",
	"core.autocrlf", "core.eol", "core.filemode", "core.ignorecase", "core.quotepath",
	"core.sparsecheckout", "core.sparsecheckoutcone", "core.symlinks", "core.untrackedcache",
	"commit.gpgsign", "diff.algorithm", "diff.renames", "extensions.worktreeconfig",
	"fetch.prune", "fetch.prunetags", "lfs.*.access", "lfs.repositoryformatversion",
	"merge.conflictstyle", "merge.ff", "pull.ff", "pull.rebase", "push.autosetupremote", "push.default",
	"rebase.auto*", "rebase.updaterefs",
	"remote.*.fetch", "remote.*.gh-resolved", "remote.*.prune", "remote.*.push", "remote.*.pushurl",
	"remote.*.tagopt", "remote.*.url", "remote.pushdefault",
	"submodule.*.active", "submodule.*.url", "tag.gpgsign", "tag.sort",
	"user.email", "user.name", "user.signingkey",
}

// rememberOriginals keeps the content of git's own guarded files.
func (p *Plan) rememberOriginals() {
	p.originals = make(map[string]string)
	for _, path := range p.Freeze {
		info, err := os.Lstat(path)
		if err == nil && info.Mode().IsRegular() && p.belongsToGit(path) {
			p.originals[path] = readText(path)
		}
	}
}

// belongsToGit is false for the work tree, where the user replaces files all day and git shows it.
func (p *Plan) belongsToGit(path string) bool {
	if filepath.Base(path) == ".git" {
		return len(p.commonDirs) > 0
	}
	return hostpath.WithinAny(path, p.commonDirs)
}

// IsSuspect reports whether what replaced a guarded path could make git run something.
func (p *Plan) IsSuspect(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !p.belongsToGit(path) {
		return false
	}
	original, wasFile := p.originals[path]
	if !wasFile || !info.Mode().IsRegular() {
		return true
	}
	current, err := hostpath.ReadFile(path, maxFileSize)
	if err != nil {
		return true
	}
	if string(current) == original {
		return false
	}
	isConfig := strings.HasPrefix(filepath.Base(path), "config")
	return !isConfig || !p.isHarmlessEdit(original, string(current))
}

// isHarmlessEdit has the host's git read both texts, since that git will obey the
// new one. If there is none, or it refuses either text, the edit is not harmless.
func (p *Plan) isHarmlessEdit(original, current string) bool {
	before, beforeErr := p.git.Parse(original)
	after, afterErr := p.git.Parse(current)
	if beforeErr != nil || afterErr != nil {
		return false
	}
	for _, setting := range after {
		if !slices.Contains(before, setting) && !isHarmless(setting) {
			return false
		}
	}
	return true
}

func isHarmless(setting gitconfig.Setting) bool {
	// "NAME::ADDRESS" starts a remote helper, and a leading dash is an option.
	if strings.Contains(setting.Value, "::") || strings.HasPrefix(setting.Value, "-") {
		return false
	}
	return slices.ContainsFunc(harmlessKeys, func(pattern string) bool {
		prefix, suffix, hasWildcard := strings.Cut(pattern, "*")
		if !hasWildcard {
			return setting.Key == pattern
		}
		return strings.HasPrefix(setting.Key, prefix) && strings.HasSuffix(setting.Key, suffix)
	})
}

// SetAside renames each suspect among the replaced paths, and puts a file's
// earlier content back. No process of the task may be left. The error says what was done.
func (p *Plan) SetAside(replaced []string) error {
	var outcomes []string
	for _, path := range slices.Sorted(slices.Values(replaced)) {
		if dir := filepath.Dir(path); hostpath.Real(dir) != dir || !p.IsSuspect(path) {
			continue
		}
		aside := fmt.Sprintf("%s.suspect-%d", path, time.Now().UnixNano())
		outcome := fmt.Sprintf("%s: the replacement is now %s", path, filepath.Base(aside))
		if err := p.restore(path, aside); err != nil {
			outcome = fmt.Sprintf("%s could not be set aside (%v): run no git there until you have read it", path, err)
		}
		outcomes = append(outcomes, outcome)
	}
	if len(outcomes) == 0 {
		return nil
	}
	const replacement = "git's own files were replaced during the run by something that could make git run a program"
	err := errors.New(strings.Join(slices.Insert(outcomes, 0, replacement), "\n"))
	return cure.With(err, "If you made that change yourself, move it back")
}

func (p *Plan) restore(path, aside string) error {
	// The task may have taken away the permission to change the folder.
	dir := filepath.Dir(path)
	mode := os.FileMode(0o700)
	if info, err := os.Stat(dir); err == nil {
		mode |= info.Mode()
	}
	_ = os.Chmod(dir, mode) // Rename reports what matters
	if err := os.Rename(path, aside); err != nil {
		return err
	}
	if original, wasFile := p.originals[path]; wasFile {
		return createWhole(path, original)
	}
	return nil
}
