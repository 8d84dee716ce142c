package furnish

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

const maxSSHFile = 16 << 20

// copySSHIncludes gives the user copies of the files that ssh's system config
// includes. ssh refuses one that is neither root's nor the user's, and in a
// user namespace root's files appear to be nobody's.
func copySSHIncludes(files map[string][]byte, config string) {
	content, _ := hostpath.ReadFile(config, maxSSHFile) // ssh may not be installed
	for line := range strings.Lines(string(content)) {
		words := strings.Fields(strings.Replace(line, "=", " ", 1))
		if len(words) < 2 || !strings.EqualFold(words[0], "Include") {
			continue
		}
		for _, pattern := range words[1:] {
			matches, _ := filepath.Glob(hostpath.Expand(strings.Trim(pattern, `"`), "/nonexistent", "/etc/ssh"))
			for _, path := range matches {
				info, err := os.Stat(path)
				if _, seen := files[path]; seen || err != nil || info.Mode()&0o004 == 0 {
					continue
				}
				if included, err := hostpath.ReadFile(path, maxSSHFile); err == nil {
					files[path] = included
					copySSHIncludes(files, path)
				}
			}
		}
	}
}

// KnownHosts returns the one file of ~/.ssh that the task gets.
func KnownHosts(home string) string { return filepath.Join(home, ".ssh", "known_hosts") }

// CheckAgentSocket makes sure that the value of SSH_AUTH_SOCK is the whole path of a socket.
func CheckAgentSocket(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&fs.ModeSocket == 0 || !filepath.IsAbs(path) {
		return cure.With(errors.New("--ssh-agent: SSH_AUTH_SOCK does not name a socket"),
			"Start an agent with `eval $(ssh-agent)` and add a key with `ssh-add`")
	}
	return nil
}
