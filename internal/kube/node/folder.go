// Package node is the folder through which the CNI plugin and the node agent work together.
//
//	v1/cluster.json             the API server's last answers
//	v1/metrics/                 the totals of package fleet
//	v1/pods/UID/pod.json        the agent's note that a pod is to be confined
//	v1/pods/UID/link/           the pod's link volume, a small tmpfs
//	v1/sandboxes/ID/            mounts of the pod's network namespace, and of the one with its link
//	v1/sandboxes/ID.json        the plugin's note that this sandbox is closed
//
// Only the plugin mounts, since it runs in the node's own mount namespace. The agent
// sees those mounts by propagation. Neither needs the other to be running. The notes
// outlast a reboot, so a pod that starts again with its node is closed again.
package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/sys/atomicfile"
)

var errDamaged = errors.New("is damaged")

// Folder is the path of the node's folder, which is the same for the plugin and the agent.
type Folder string

// Path returns the place of a file in today's version of the folder.
func (f Folder) Path(names ...string) string {
	return filepath.Join(string(f), "v1", filepath.Join(names...))
}

// SandboxesDir changes whenever the plugin has closed or released a sandbox.
func (f Folder) SandboxesDir() string { return f.Path("sandboxes") }

// Make makes what is missing of the folder.
func (f Folder) Make() error {
	return errors.Join(os.MkdirAll(f.Path("pods"), 0o700), os.MkdirAll(f.SandboxesDir(), 0o700))
}

// RemoveIfUnused empties the folder, unless a pod is left. A later agent would need its note.
func (f Folder) RemoveIfUnused() error {
	uids, err := list(f.Path("pods"))
	if err != nil || len(uids) > 0 {
		return err
	}
	return os.RemoveAll(f.Path())
}

// checkName refuses an identifier that would not be one plain file name.
func checkName(what, name string) error {
	if name == "" || name[0] == '.' || strings.ContainsAny(name, "/\x00") {
		return fmt.Errorf("%q is no %s", name, what)
	}
	return nil
}

func readNote[Note any](path string) (Note, error) {
	var note Note
	content, err := os.ReadFile(path)
	if err != nil {
		return note, err
	}
	if err := json.Unmarshal(content, &note); err != nil {
		return note, fmt.Errorf("%s %w: %w", path, errDamaged, err)
	}
	return note, nil
}

func writeNote[Note any](path string, note Note, options atomicfile.Options) error {
	content, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(content, '\n'), options)
}

// list returns the folders in a folder, which need not exist.
func list(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, ignoreAbsent(err)
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
