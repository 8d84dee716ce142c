package gitguard

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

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
	"branch.*", "color.*", "gui.*", "pull.rebase", "pull.ff", "push.default", "push.autosetupremote", "rerere.*", "maintenance.*",
	"user.name", "user.email", "commit.gpgsign", "lfs.repositoryformatversion", "lfs.*.access", "submodule.*.url", "submodule.*.active",
	"remote.*.url", "remote.*.pushurl", "remote.*.fetch", "remote.*.push", "remote.*.tagopt", "remote.*.prune", "remote.*.gh-resolved",
	"merge.ff", "merge.conflictstyle", "fetch.prune", "fetch.prunetags", "rebase.auto*", "rebase.updaterefs", "diff.algorithm", "diff.renames",
	"index.*", "feature.*", "advice.*", "status.*", "log.*", "tag.sort", "tag.gpgsign", "user.signingkey", "github.*", "gitkraken.*", "remote.pushdefault",
	"core.untrackedcache", "core.eol", "core.symlinks", "core.quotepath",
	"core.autocrlf", "core.filemode", "core.ignorecase", "core.sparsecheckout", "core.sparsecheckoutcone", "extensions.worktreeconfig",
}

// remember keeps the content of git's own guarded files.
func (p *Plan) remember() {
	p.originals = make(map[string]string)
	for _, path := range p.Freeze {
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && p.isGits(path) {
			p.originals[path] = readText(path)
		}
	}
}

// isGits is false for the work tree, where the user replaces files all day and git shows it.
func (p *Plan) isGits(path string) bool {
	return len(p.commonDirs) > 0 && filepath.Base(path) == ".git" || hostpath.WithinAny(path, p.commonDirs)
}

// IsSuspect reports whether what replaced a guarded path could make git run something.
func (p *Plan) IsSuspect(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !p.isGits(path) {
		return false
	}
	original, wasFile := p.originals[path]
	if !wasFile || !info.Mode().IsRegular() {
		return true
	}
	current, err := hostpath.ReadFile(path, maxFileSize)
	if err != nil || string(current) == original {
		return err != nil
	}
	before, beforeErr := p.entries(original)
	after, afterErr := p.entries(string(current))
	return !strings.HasPrefix(filepath.Base(path), "config") || beforeErr != nil || afterErr != nil ||
		slices.ContainsFunc(after, func(entry string) bool { return !slices.Contains(before, entry) && !isHarmless(entry) })
}

// entries has git parse one file's text, without its includes, into "KEY\nVALUE".
func (p *Plan) entries(config string) ([]string, error) {
	cmd := exec.Command(p.git, "config", "--file", "-", "--no-includes", "--list", "-z")
	cmd.Dir, cmd.Env, cmd.Stdin = "/", []string{}, strings.NewReader(config)
	output, err := cmd.Output()
	return strings.Split(string(bytes.TrimSuffix(output, []byte{0})), "\x00"), err
}

func isHarmless(entry string) bool {
	key, value, _ := strings.Cut(entry, "\n")
	// "NAME::ADDRESS" starts a remote helper, and a leading dash is an option.
	if strings.Contains(value, "::") || strings.HasPrefix(value, "-") {
		return false
	}
	return key == "" || slices.ContainsFunc(harmlessKeys, func(pattern string) bool {
		prefix, suffix, wild := strings.Cut(pattern, "*")
		return key == pattern || wild && strings.HasPrefix(key, prefix) && strings.HasSuffix(key, suffix)
	})
}

// SetAside renames each suspect among the replaced paths, and puts a file's
// earlier content back. No process of the task may be left. The error says what was done.
func (p *Plan) SetAside(replaced []string) error {
	var done []string
	for _, path := range slices.Sorted(slices.Values(replaced)) {
		if dir := filepath.Dir(path); hostpath.Real(dir) != dir || !p.IsSuspect(path) {
			continue
		}
		aside := fmt.Sprintf("%s.suspect-%d", path, time.Now().UnixNano())
		_ = os.Chmod(filepath.Dir(path), folderMode(filepath.Dir(path))|0o700) // the task may have locked it; Rename reports a failure
		err := os.Rename(path, aside)
		if original, wasFile := p.originals[path]; err == nil && wasFile {
			err = createWhole(path, original)
		}
		if err != nil {
			done = append(done, fmt.Sprintf("%s could not be set aside (%v): run no git there until you have read it", path, err))
		} else {
			done = append(done, fmt.Sprintf("%s: the replacement is now %s", path, filepath.Base(aside)))
		}
	}
	if len(done) == 0 {
		return nil
	}
	return cure.With(errors.New("git's own files were replaced during the run by something that could make git run a program"),
		"%s\nIf you made that change yourself, move it back", strings.Join(done, "\n"))
}

func folderMode(dir string) os.FileMode {
	info, err := os.Stat(dir)
	if err != nil {
		return 0
	}
	return info.Mode()
}
