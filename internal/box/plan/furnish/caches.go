package furnish

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy/project"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

// cacheFolders are where build tools cache by default, under the home folder.
var cacheFolders = []string{".cache", ".npm", "go/pkg", ".cargo/registry", ".cargo/git", ".m2/repository", ".gradle/caches"}

// CacheFolders returns the usual caches and more, by their paths under the home folder.
func CacheFolders(more []string) []string {
	// A task could put a link at a mount point inside another cache, and what is there lasts anyway.
	more = slices.DeleteFunc(slices.Clone(more), func(folder string) bool { return hostpath.WithinAny(folder, cacheFolders) })
	return slices.Concat(cacheFolders, more)
}

// Caches makes the project's own cache folders, and maps each one's path in
// the box to it. Each is a mount of its own, so a task cannot swap one for a link.
// more are the folders that presets add, so that a run without them pays for no mount.
func Caches(dirs xdg.Dirs, workspace string, writable []string, more ...string) (map[string]string, error) {
	owner := project.Find(workspace, dirs.Home)
	home := hostpath.Real(dirs.Home)
	caches := make(map[string]string)
	for _, folder := range CacheFolders(more) {
		name := strings.ReplaceAll(strings.TrimPrefix(folder, "."), "/", "-")
		source, err := makeCache(owner.Folder(dirs.Cache, name), writable)
		if err != nil {
			return nil, cure.With(fmt.Errorf("cannot make this project's cache: %w", err),
				"Set XDG_CACHE_HOME to a folder that you can write to")
		}
		caches[filepath.Join(home, folder)] = source
	}
	return caches, nil
}

// makeCache returns the real path of a cache folder, which it makes if need be.
func makeCache(path string, writable []string) (string, error) {
	trace, err := hostpath.Resolve(path)
	if err != nil {
		return "", err
	}
	if link := trace.LinkWithin(writable); link != "" {
		return "", fmt.Errorf("%s is a symlink that a task could have made", link)
	}
	if trace.Exists {
		return trace.Real, nil
	}
	return trace.Real, os.MkdirAll(trace.Real, 0o700)
}
