package cni

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/postern/postern/internal/sys/atomicfile"
)

// A drop-in is a plugin's own file, in a folder with the network's name beside the conflists.
// A runtime with libcni 1.3, such as containerd 2.2, appends it to the network. So the plugin
// runs there even if the main CNI rewrites its conflist while no agent can put the entry back.
// Usually it runs twice, and finds nothing to do the second time.
//
// A conflist of Postern's that sorts first would do that for older runtimes too. But it would hide
// the main CNI's changes while the agent is down, and other plugins' installers would edit it.

// dropInName sorts after the numbered names of other plugins.
const dropInName = "zz-" + Name + ".conf"

func (in Installation) writeDropIn(network string) error {
	content, err := json.Marshal(in.entry())
	if err != nil {
		return err
	}
	path := filepath.Join(in.ConfDir, network, dropInName)
	present, _ := os.ReadFile(path) // It may not exist yet.
	if bytes.Equal(present, content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // It holds no secret.
		return err
	}
	return atomicfile.Write(path, content, atomicfile.Options{Public: true, Durable: true})
}

// removeDropIns spares that of one network, if keep names one.
func (in Installation) removeDropIns(keep string) error {
	networks, err := os.ReadDir(in.ConfDir)
	for _, network := range networks {
		dir := filepath.Join(in.ConfDir, network.Name())
		path := filepath.Join(dir, dropInName)
		_, absent := os.Lstat(path)
		if absent != nil || network.Name() == keep {
			continue
		}
		err = errors.Join(err, os.Remove(path))
		if network.Type() == fs.ModeDir {
			_ = os.Remove(dir) // It stays if another plugin has a file there.
		}
	}
	return err
}
