package furnish

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/project"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

// Keep adds the folders of filesystem.keep to mounts, as Caches maps its own.
// They lie in the state folder, which no write grant may cover, because an
// agent's login and history should outlast a cleared cache.
func Keep(mounts map[string]string, dirs xdg.Dirs, workspace string, p policy.Policy) error {
	if len(p.Filesystem.Keep) == 0 {
		return nil
	}
	owner := project.Find(workspace, dirs.Home)
	return keep(mounts, dirs.Home, p, func(name string) string { return owner.Folder(hostpath.Real(dirs.State), name) })
}

// KeepIn is Keep for a disposable run, whose folders lie in one of its own.
func KeepIn(dir, home string, p policy.Policy) (map[string]string, error) {
	mounts := make(map[string]string)
	return mounts, keep(mounts, home, p, func(name string) string { return filepath.Join(dir, name) })
}

func keep(mounts map[string]string, home string, p policy.Policy, place func(storedName string) string) error {
	home = hostpath.Real(home)
	for _, kept := range slices.Sorted(slices.Values(p.Filesystem.Keep)) {
		name := strings.TrimPrefix(kept, "~/")
		path := filepath.Join(home, name)
		if hostpath.WithinAny(path, slices.Collect(maps.Keys(mounts))) && mounts[path] == "" {
			continue // it lasts as part of that folder
		}
		maps.DeleteFunc(mounts, func(cache, _ string) bool { return hostpath.Within(cache, path) })
		source := place(storedName(name))
		if err := os.MkdirAll(source, 0o700); err != nil {
			return cure.With(fmt.Errorf("cannot keep %s for this project: %w", kept, err),
				"Set XDG_STATE_HOME to a folder that you can write to")
		}
		mounts[path] = source
	}
	return nil
}

// storedName keeps a nested folder beside the others. Inside one, a task under
// another policy could have put a link in its place.
func storedName(name string) string { return strings.ReplaceAll(name, "/", "%2F") }

// KeptPath returns the entry of filesystem.keep that a stored folder stands for.
func KeptPath(storedName string) string { return "~/" + strings.ReplaceAll(storedName, "%2F", "/") }
