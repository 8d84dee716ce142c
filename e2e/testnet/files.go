package testnet

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Path makes a path absolute: "~/" is the home, and others start in the workspace.
func (n *Net) Path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(n.Home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(n.Workspace, path)
}

// Mkdir makes a folder and its parents, as User's.
func (n *Net) Mkdir(path string) string {
	n.tb.Helper()
	path = n.Path(path)
	if _, err := os.Stat(path); err != nil {
		n.Mkdir(filepath.Dir(path))
		Must(n.tb, os.Mkdir(path, 0o755))
		Must(n.tb, os.Chown(path, UID, GID))
	}
	return path
}

// Write makes a file of User's, executable if it starts with "#!", and returns its path.
func (n *Net) Write(path, content string) string {
	n.tb.Helper()
	path = n.Path(path)
	n.Mkdir(filepath.Dir(path))
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	// No process may be forked while the file is open, or running it would fail as busy.
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, []byte(content), mode)
	syscall.ForkLock.RUnlock()
	Must(n.tb, err)
	Must(n.tb, os.Chown(path, UID, GID))
	return path
}

// Read returns a file's content.
func (n *Net) Read(path string) string {
	n.tb.Helper()
	content, err := os.ReadFile(n.Path(path))
	Must(n.tb, err)
	return string(content)
}

// Policy writes the user's own policy file, which needs no trust.
func (n *Net) Policy(yaml string) { n.Write("~/.config/postern/policy.yaml", yaml) }
