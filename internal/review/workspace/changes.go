package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
)

// Changes are the result of a disposable run. Reading them holds no lock,
// so a patch that is open in a pager keeps no other command waiting.
type Changes struct {
	Summary
	rec     record.Record
	patches []*os.File // the record's, and that of the ignored files if asked for
}

func checkEnded(rec record.Record) error {
	switch {
	case rec.State == record.Running:
		return cure.With(fmt.Errorf("run %s is still going", rec.ID), "Wait for it to end, or stop it")
	case rec.Disposable == "":
		return cure.With(fmt.Errorf("run %s had no disposable workspace, so it kept no changes apart", rec.ID),
			"Start a task with `postern run --disposable`, or name another run; `postern runs` lists them")
	}
	return nil
}

// Open reads a run's changes. It checks them against the record's digests, or
// collects them if the run did not get that far.
func Open(rec record.Record) (*Changes, error) {
	if err := checkEnded(rec); err != nil {
		return nil, err
	}
	unlock, err := lock(rec.Dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	c := &Changes{rec: rec}
	if err := c.open(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Changes) open() (err error) {
	_, sealed := c.rec.Files[record.ChangesFile]
	for _, name := range []string{record.ChangesFile, record.PatchFile} {
		if check := record.VerifyFile(c.rec, name); sealed && check.Problem != "" {
			path := filepath.Join(c.rec.Dir, name)
			return cure.With(fmt.Errorf("%s is not as the run left it: %s", path, check.Problem), "See `postern verify`")
		}
	}
	c.Summary, err = readJSON[Summary](filepath.Join(c.rec.Dir, record.ChangesFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(scratchOf(c.rec.Dir).path(stateFile)); err != nil {
			return fmt.Errorf("run %s has no changes: they were discarded, or its task never started", c.rec.ID)
		}
		c.Summary, err = Collect(c.rec.Dir)
	}
	if c.V > version {
		err = fmt.Errorf("%s: %w", record.ChangesFile, record.ErrNewer)
	}
	if err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(c.rec.Dir, record.PatchFile))
	c.patches = append(c.patches, file)
	return err
}

// Close closes the patch.
func (c *Changes) Close() {
	for _, file := range c.patches {
		file.Close()
	}
}

// IncludeIgnored adds the ignored files to the patch.
func (c *Changes) IncludeIgnored() error {
	if c.Ignored.Count == 0 {
		return nil
	}
	unlock, err := lock(c.rec.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	s := scratchOf(c.rec.Dir)
	entries, err := readJSON[[]entry](s.path(ignoredFile))
	if errors.Is(err, fs.ErrNotExist) {
		return cure.With(errors.New("the ignored files were discarded, or not copied with the record"),
			"Leave out --ignored")
	} else if err != nil {
		return err
	}
	v, err := s.view()
	if err != nil {
		return err
	}
	defer v.close()
	file, err := os.CreateTemp(string(s), "ignored")
	if err != nil {
		return err
	}
	c.patches = append(c.patches, file)
	c.Ignored = List{}
	return errors.Join(os.Remove(file.Name()), v.writePatch(file, entries, &c.Summary))
}

// Patch returns the text of the patch, from its start.
func (c *Changes) Patch() io.Reader {
	var parts []io.Reader
	for _, file := range c.patches {
		parts = append(parts, io.NewSectionReader(file, 0, 1<<62))
	}
	return io.MultiReader(parts...)
}

// Each yields the change of each file.
func (c *Changes) Each() iter.Seq2[patch.File, error] {
	return patch.Format{Prefix: string(c.Prefix)}.Read(c.Patch())
}

// Apply changes the files in dir, all or none, and returns how many they are.
// With checkOnly it writes nothing.
func (c *Changes) Apply(dir string, checkOnly bool) (int, error) {
	unlock, err := lock(c.rec.Dir)
	if err != nil {
		return 0, err
	}
	defer unlock()
	if record.ReadDecision(c.rec.Dir) == record.Discarded {
		return 0, cure.With(fmt.Errorf("the changes of run %s were discarded", c.rec.ID),
			"The record still has the patch: `postern diff %s | git apply`", c.rec.ID)
	}
	count, err := patch.Check(dir, c.Each())
	conflicts, conflicting := errors.AsType[patch.Conflicts](err)
	if err != nil && !conflicting {
		return 0, err
	}
	for _, path := range c.Unsure.Paths {
		if !slices.ContainsFunc(conflicts, func(named patch.Conflict) bool { return named.Path == path }) {
			const why = "changed in the checkout while the task had it"
			conflicts = append(conflicts, patch.Conflict{Path: path, Reason: why})
		}
	}
	if len(conflicts) > 0 {
		return 0, conflicts
	}
	if checkOnly {
		return count, nil
	}
	if count, err = patch.Apply(dir, c.Each()); err != nil {
		return 0, err
	}
	if err := record.Decide(c.rec.Dir, record.Applied); err != nil {
		return count, fmt.Errorf("the changes are applied, but the record cannot note that: %w", err)
	}
	return count, nil
}

// ChangedNothing reports whether a record's changes were collected, and there are none of any kind.
func ChangedNothing(recordDir string) bool {
	s, err := readJSON[Summary](filepath.Join(recordDir, record.ChangesFile))
	return err == nil && s.V == version && s.Files+s.Ignored.Count+s.LeftOut.Count == 0
}

// Discard removes the files that the task left. The sealed part of the record stays.
func Discard(rec record.Record) error {
	// A run that died while copying has a scratch folder, and no word of it in run.json.
	isLeftBehind := rec.State != record.Running && record.HoldsChanges(rec.Dir)
	if err := checkEnded(rec); err != nil && !isLeftBehind {
		return err
	}
	unlock, err := lock(rec.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	// The state goes first, so that half a scratch folder is never taken for the task's work.
	s := scratchOf(rec.Dir)
	for _, path := range []string{s.path(stateFile), string(s)} {
		if err := record.RemoveAll(path); err != nil {
			return err
		}
	}
	return record.Decide(rec.Dir, cmp.Or(record.ReadDecision(rec.Dir), record.Discarded))
}
