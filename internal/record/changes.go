package record

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/sys/atomicfile"
)

// What a disposable run adds to its record.
const (
	PatchFile   = "changes.patch"
	ChangesFile = "changes.json"
	// ScratchDir holds the files as the task left them, until they are discarded.
	ScratchDir = "scratch"
	// decisionFile is written after the run, so no digest covers it.
	decisionFile = "decision"
)

// Decision is what the user did with a disposable run's changes.
type Decision string

// The decisions.
const (
	Undecided Decision = ""
	Applied   Decision = "applied"
	Discarded Decision = "discarded"
)

// ReadDecision returns the latest decision on the record in dir.
func ReadDecision(dir string) Decision {
	data, _ := readSmall(filepath.Join(dir, decisionFile), 64) // absent until there is one
	return Decision(strings.TrimSpace(string(data)))
}

// Decide notes a decision.
func Decide(dir string, decision Decision) error {
	path := filepath.Join(dir, decisionFile)
	return atomicfile.Write(path, []byte(decision+"\n"), atomicfile.Options{})
}

// HoldsChanges reports whether a record holds work that was neither applied nor discarded.
func HoldsChanges(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ScratchDir))
	return err == nil && ReadDecision(dir) == Undecided
}

// RemoveAll is os.RemoveAll for a record or a part of one, in which a task or
// an overlay may have left folders without permissions. It follows no link.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	makeRemovable(parent, filepath.Base(path))
	return os.RemoveAll(path)
}

// makeRemovable does what it can: the removal that follows reports the rest.
func makeRemovable(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	if err := parent.Chmod(name, 0o700); err != nil {
		return
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		makeRemovable(dir, entry.Name())
	}
}
