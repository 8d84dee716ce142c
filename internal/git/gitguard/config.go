package gitguard

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// setting is one entry of git's configuration.
type setting struct {
	scope, file, key, value string
}

// readConfig asks git, which knows its includes best. Listing runs no hook or helper.
func readConfig(git, gitDir string) ([]setting, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, git, "--no-pager", "config", "--list", "--includes", "--show-scope", "--show-origin", "-z")
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a Ctrl-C is for the task
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_CONFIG_")
	})
	if gitDir != "" {
		cmd.Env = append(cmd.Env, "GIT_DIR="+gitDir)
	}
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot read git's configuration, to see what needs guarding: %w: %s", err, strings.TrimSpace(complaint.String()))
	}
	var settings []setting
	for entry := range slices.Chunk(strings.Split(string(output), "\x00"), 3) {
		if len(entry) < 3 {
			break
		}
		key, value, hasValue := strings.Cut(entry[2], "\n")
		if !hasValue {
			value = "true"
		}
		s := setting{scope: entry[0], key: key, value: value}
		if file, ok := strings.CutPrefix(entry[1], "file:"); ok && filepath.IsAbs(file) {
			s.file = file
		}
		settings = append(settings, s)
	}
	return settings, nil
}

func (s setting) isInclude() bool {
	return s.file != "" && (s.key == "include.path" || strings.HasPrefix(s.key, "includeif.") && strings.HasSuffix(s.key, ".path"))
}

// carriedKeys are the user's own settings that git gets in the box. Others may
// hold tokens, or name programs and keys that are not there.
var carriedKeys = []string{
	"user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
	"init.defaultbranch", "core.autocrlf", "core.eol", "core.excludesfile", "core.quotepath", "color.ui",
	"pull.rebase", "pull.ff", "push.default", "merge.conflictstyle", "rebase.autostash", "rebase.autosquash",
	"filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required",
}

// carriedConfig returns a ~/.gitconfig for the box.
func carriedConfig(settings []setting) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var config []byte
	for _, s := range settings {
		if s.scope == "system" || !slices.Contains(carriedKeys, s.key) {
			continue
		}
		// A local value may come from an included file that the box lacks.
		if s.scope != "global" && !strings.HasPrefix(s.key, "user.") {
			continue
		}
		dot := strings.LastIndexByte(s.key, '.')
		config = fmt.Appendf(config, "[%s]\n\t%s = \"%s\"\n", s.key[:dot], s.key[dot+1:], quote.Replace(s.value))
	}
	return config
}
