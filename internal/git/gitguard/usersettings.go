package gitguard

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/gitconfig"
	"github.com/postern/postern/internal/sys/hostpath"
)

// carriedKeys are the user's own settings that git gets in the box. Others may
// hold tokens, or name programs and keys that are not there.
var carriedKeys = []string{
	"user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
	"init.defaultbranch", "core.autocrlf", "core.eol", "core.excludesfile", "core.quotepath", "color.ui",
	"pull.rebase", "pull.ff", "push.default", "merge.conflictstyle", "rebase.autostash", "rebase.autosquash",
	"filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required",
}

// carriedConfig returns a ~/.gitconfig for the box.
func carriedConfig(config gitconfig.Config) []byte {
	var carried gitconfig.Config
	for _, setting := range config {
		if setting.Scope == gitconfig.System || !slices.Contains(carriedKeys, setting.Key) {
			continue
		}
		// A repository's own identity is carried too, since it may come from an included file that the box lacks.
		if setting.Scope == gitconfig.Global || strings.HasPrefix(setting.Key, "user.") {
			carried = append(carried, setting)
		}
	}
	return carried.Encode()
}

// ignoreFiles lists where the user's own ignore file may be. Git uses the last.
func ignoreFiles(config gitconfig.Config, home string) []string {
	files := []string{filepath.Join(home, ".config/git/ignore")}
	for _, setting := range config {
		if setting.Key == "core.excludesfile" && setting.Scope == gitconfig.Global {
			files = append(files, hostpath.Expand(setting.Value, home, home))
		}
	}
	return files
}
