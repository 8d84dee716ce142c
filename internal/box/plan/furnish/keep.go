package furnish

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

// Keep adds the folders of filesystem.keep to mounts, as Caches maps its own.
// They lie in the state folder, which no write grant may cover, because an
// agent's login and history should outlast a cleared cache.
func Keep(mounts map[string]string, dirs xdg.Dirs, workspace string, p policy.Policy) error {
	project := filepath.Join(hostpath.Real(dirs.State), "projects", projectName(workspace))
	for _, kept := range p.Filesystem.Keep {
		name := strings.TrimPrefix(kept, "~/")
		if err := makeKept(project, name, p.HomeFiles); err != nil {
			return cure.With(fmt.Errorf("cannot keep %s for this project: %w", kept, err),
				"Set XDG_STATE_HOME to a folder that you can write to")
		}
		mounts[filepath.Join(hostpath.Real(dirs.Home), name)] = filepath.Join(project, name)
	}
	return nil
}

// makeKept gives a new folder the home files that belong in it. One that
// exists is the task's, and nothing is written there.
func makeKept(project, name string, homeFiles map[string][]byte) error {
	if err := os.MkdirAll(project, 0o700); err != nil {
		return err
	}
	err := os.Mkdir(filepath.Join(project, name), 0o700)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	for path, content := range homeFiles {
		if err == nil && filepath.Dir(path) == name {
			err = os.WriteFile(filepath.Join(project, path), content, 0o600)
		}
	}
	return err
}
