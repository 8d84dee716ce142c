package patch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/tree"
)

// Apply changes the files in dir, all or none, and returns how many they are.
// Every new content is written aside first. The files then change by renames
// alone, which are taken back if one fails.
func Apply(dir string, files iter.Seq2[File, error]) (int, error) {
	checkout, err := tree.Open(dir)
	if err != nil {
		return 0, err
	}
	defer checkout.Close()
	t := &transaction{checkout: checkout, name: ".postern-apply-" + rand.Text()[:8]}
	steps, err := plan(checkout, files, t.stage)
	if err == nil {
		if commitErr := t.commit(steps); commitErr != nil {
			if undoErr := t.rollBack(); undoErr != nil {
				// The staging folders stay, since they hold the files that were moved away.
				return 0, cure.With(fmt.Errorf("%w, and then could not put everything back: %w", commitErr, undoErr),
					"Your files are in %s", checkout.Path(t.name))
			}
			err = fmt.Errorf("nothing was applied: %w", commitErr)
		}
	}
	for _, staging := range t.stagings {
		err = errors.Join(err, os.RemoveAll(checkout.Path(staging)))
	}
	return len(steps), err
}

type transaction struct {
	checkout *tree.Tree
	name     string   // of the staging folders
	stagings []string // one for each mount, since a rename cannot leave its own
	staged   int
	undo     []func() error
}

func (t *transaction) stage(s *step, result Blob) error {
	mount := path.Dir(s.path)
	for mount != "." && !t.checkout.IsMount(mount) {
		mount = path.Dir(mount)
	}
	staging := path.Join(mount, t.name)
	if !slices.Contains(t.stagings, staging) {
		if err := t.checkout.Mkdir(staging, 0o700); err != nil {
			return err
		}
		t.stagings = append(t.stagings, staging)
	}
	t.staged++
	s.staged = path.Join(staging, strconv.Itoa(t.staged))
	switch result.Mode {
	case Absent:
		return nil
	case Symlink:
		return t.checkout.Symlink(string(result.Content), s.staged)
	}
	return t.writeFile(s, result)
}

// writeFile gives a new file the umask's permissions; a changed one keeps its own.
func (t *transaction) writeFile(s *step, result Blob) error {
	perm := uint32(0o666)
	if result.Mode == Executable {
		perm = 0o777
	}
	file, err := t.checkout.OpenFile(s.staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = file.Write(result.Content)
	if old := ModeOf(s.found); old == Regular || old == Executable {
		perm := fs.FileMode(s.found.Mode).Perm()
		if old != result.Mode {
			perm = withExecutable(perm, result.Mode == Executable)
		}
		err = errors.Join(err, file.Chmod(perm))
	}
	return errors.Join(err, file.Close())
}

// withExecutable lets the owner, and all who may read, execute; or else nobody.
func withExecutable(perm fs.FileMode, executable bool) fs.FileMode {
	if !executable {
		return perm &^ 0o111
	}
	otherReaders := perm & 0o044
	return perm | 0o100 | otherReaders>>2
}

// commit removes first, because a file may take a folder's place or the reverse.
func (t *transaction) commit(steps []step) error {
	for _, s := range steps {
		if now, err := t.checkout.Stat(s.path); err != nil || now != s.found {
			return errors.Join(err, fmt.Errorf("%s changed just now", quote(s.path)))
		}
	}
	for _, removals := range []bool{true, false} {
		for _, s := range steps {
			if (s.result == Absent) != removals {
				continue
			}
			if err := t.perform(s); err != nil {
				return err
			}
		}
	}
	for _, s := range steps {
		if s.result == Absent {
			t.removeEmptyFolders(path.Dir(s.path))
		}
	}
	return nil
}

// removeEmptyFolders drops the folders that a removal left empty, as git does.
func (t *transaction) removeEmptyFolders(dir string) {
	for ; dir != "."; dir = path.Dir(dir) {
		if err := t.checkout.Rmdir(dir); err != nil {
			return
		}
	}
}

func (t *transaction) perform(s step) error {
	if s.found.Exists() {
		if err := t.rename(s.path, s.staged+".old"); err != nil {
			return err
		}
	}
	if s.result == Absent {
		return nil
	}
	if err := t.mkdirAll(path.Dir(s.path)); err != nil {
		return err
	}
	return t.rename(s.staged, s.path)
}

func (t *transaction) rename(from, to string) error {
	err := t.checkout.Rename(from, to)
	if err == nil {
		t.undo = append(t.undo, func() error { return t.checkout.Rename(to, from) })
	}
	return err
}

func (t *transaction) mkdirAll(dir string) error {
	if info, err := t.checkout.Stat(dir); err != nil || info.IsDir() {
		return err
	}
	if err := t.mkdirAll(path.Dir(dir)); err != nil {
		return err
	}
	err := t.checkout.Mkdir(dir, 0o777)
	if err == nil {
		t.undo = append(t.undo, func() error { return t.checkout.Rmdir(dir) })
	}
	return err
}

func (t *transaction) rollBack() (err error) {
	for _, undo := range slices.Backward(t.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
