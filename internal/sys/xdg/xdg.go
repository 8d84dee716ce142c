// Package xdg finds the user's home and Postern's folders in it.
package xdg

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/postern/postern/internal/sys/cure"
)

// Dirs are absolute paths, which need not exist yet.
type Dirs struct {
	Home   string
	Config string // the user's policy
	State  string // records and trust pins
	Cache  string // per-project caches
}

// Find follows the XDG base directory rules, which ignore a relative path.
func Find() (Dirs, error) {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return Dirs{}, cure.With(errors.New("HOME is not set to an absolute path"), "Set it to your home folder")
	}
	dir := func(variable, fallback string) string {
		base := os.Getenv(variable)
		if !filepath.IsAbs(base) {
			base = filepath.Join(home, fallback)
		}
		return filepath.Join(base, "postern")
	}
	return Dirs{
		Home:   filepath.Clean(home),
		Config: dir("XDG_CONFIG_HOME", ".config"),
		State:  dir("XDG_STATE_HOME", ".local/state"),
		Cache:  dir("XDG_CACHE_HOME", ".cache"),
	}, nil
}

// Runs is the folder that holds a record for each run.
func (d Dirs) Runs() string { return filepath.Join(d.State, "runs") }
