package guestinit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/sys/wire"
)

// prepareForRoot adapts a process, whose environment was made for the user, to being root.
func prepareForRoot(start *guest.Start) error {
	env := withAdminPath(wire.Convert[string](start.Task.Env))
	start.Task.Env = wire.Convert[wire.Text](env)
	if !start.Main {
		return nil
	}
	return errors.Join(linkRootsHome(env), offerDocker(env))
}

// withAdminPath adds the folders that a user's PATH may lack, and without which dpkg refuses to run.
func withAdminPath(env []string) []string {
	for i, variable := range env {
		path, isPath := strings.CutPrefix(variable, "PATH=")
		if !isPath {
			continue
		}
		for _, dir := range []string{"/usr/local/sbin", "/usr/sbin", "/sbin"} {
			if !slices.Contains(filepath.SplitList(path), dir) {
				env[i] += ":" + dir
			}
		}
	}
	return env
}

// linkRootsHome is for programs such as ssh and Java, which take the home from /etc/passwd.
func linkRootsHome(env []string) error {
	for _, variable := range env {
		home, isHome := strings.CutPrefix(variable, "HOME=")
		if !isHome {
			continue
		}
		if err := os.Symlink(home, "/root"); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
