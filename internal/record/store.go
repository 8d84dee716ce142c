package record

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/sys/cure"
)

// NewID returns an id that sorts by start time, to the millisecond.
func NewID(started time.Time) string {
	var random [2]byte
	_, _ = rand.Read(random[:]) // never fails
	stamp := strings.Replace(started.UTC().Format("20060102-150405.000"), ".", "-", 1)
	return stamp + hex.EncodeToString(random[:])
}

// List returns the record folders under root, oldest first. A missing root has none.
func List(root string) ([]string, error) {
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(root, entry.Name()))
		}
	}
	return dirs, nil
}

// Find opens the record that a RUN argument names: an id under root or the
// unique start of one, a record folder, or "" for the latest. Ids come before
// folders, because a task can make folders in the workspace.
func Find(root, ref string) (Record, error) {
	if strings.Contains(ref, "/") {
		return openFolder(ref)
	}
	dirs, err := List(root)
	if err != nil {
		return Record{}, err
	}
	if ref == "" {
		return openLatest(root, dirs)
	}
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return !strings.HasPrefix(filepath.Base(dir), ref) })
	switch {
	case len(dirs) == 0:
		return openFolder(ref)
	case len(dirs) > 1 && filepath.Base(dirs[0]) != ref:
		return Record{}, cure.With(fmt.Errorf("%d runs start with %q", len(dirs), ref), "Give more of the id")
	}
	return Open(dirs[0])
}

func openLatest(root string, dirs []string) (Record, error) {
	for _, dir := range slices.Backward(dirs) {
		// A folder without run.json belongs to a run that is just starting.
		if rec, err := Open(dir); !errors.Is(err, fs.ErrNotExist) {
			return rec, err
		}
	}
	return Record{}, cure.With(fmt.Errorf("there are no runs in %s yet", root), "Start one with `postern run`")
}

func openFolder(ref string) (Record, error) {
	dir, err := filepath.Abs(ref)
	if err != nil {
		return Record{}, err
	}
	rec, err := Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, cure.With(fmt.Errorf("%q is neither a run id nor a record folder", ref), "`postern runs` lists the runs")
	}
	return rec, err
}
