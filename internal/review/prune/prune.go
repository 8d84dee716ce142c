// Package prune removes the records of runs that finished long ago.
package prune

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/cure"
)

// ParseAge reads an age such as "30d", "12h" or "90m".
func ParseAge(text string) (time.Duration, error) {
	age, err := time.ParseDuration(text)
	if number, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		age = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || age < 0 {
		return 0, fmt.Errorf("%q is not an age", text)
	}
	return age, nil
}

// CheckFolder refuses a folder in which pruning would quietly find nothing.
func CheckFolder(folder string) error {
	if _, err := os.Stat(folder); err != nil {
		return cure.With(err, "Name a folder of records, or none for the state folder's runs")
	}
	if _, err := record.Open(folder); err == nil {
		return cure.With(fmt.Errorf("%s is one record", folder), "Name the folder that holds it")
	}
	return nil
}

// Due reports whether a record may go. If it is old enough but must stay, the error says why.
// With leftovers, a record that holds the only copy of something may go too, unless its changes are pending.
func Due(dir string, cutoff time.Time, leftovers bool) (bool, error) {
	rec, err := record.Open(dir)
	switch {
	case errors.Is(err, os.ErrNotExist): // just starting, or no record at all
		return false, nil
	case err != nil:
		return false, err
	case rec.ID == "" || rec.Started.IsZero():
		return false, errors.New("its " + record.RunFile + " is not Postern's")
	case rec.State == record.Interrupted && rec.Started.Before(cutoff):
		return false, cmp.Or(checkSpare(rec, leftovers), errors.New("it was interrupted and never finished; remove it by hand"))
	case rec.State != record.Finished || rec.Finished.After(cutoff) || record.IsLive(dir):
		return false, nil
	}
	err = checkSpare(rec, leftovers)
	return err == nil, err
}

// ErrOnlyCopy marks a record that stays because of its leftovers.
var ErrOnlyCopy = errors.New("it holds the only copy")

// checkSpare returns an error if a record holds the only copy of some of the task's work, or of the user's.
func checkSpare(rec record.Record, leftovers bool) error {
	ref := workspace.Ref(rec.Dir)
	successor := workspace.Successor(rec.Dir)
	switch {
	case workspace.IsPending(rec.Dir) && successor != "":
		return fmt.Errorf("run %s went on with its changes, and has not been applied; `postern discard %s` lets this one go", workspace.Ref(successor), ref)
	case workspace.IsPending(rec.Dir):
		return fmt.Errorf("its changes await `postern apply %[1]s` or `postern discard %[1]s`", ref)
	case leftovers:
		return nil
	case record.HoldsKeptFiles(rec.Dir):
		return fmt.Errorf("%w of what the task left in its home, until `postern discard %s`", ErrOnlyCopy, ref)
	}
	remainder, err := workspace.Remainder(rec)
	if remainder != "" {
		return fmt.Errorf("%w of %s, until `postern discard %s`", ErrOnlyCopy, remainder, ref)
	}
	return err
}

// Remove removes a record: its folders, run.json, then the rest. So a removal that
// is cut short can be repeated, and no reader sees a run without its events.
func Remove(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := record.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	if err := os.Remove(filepath.Join(dir, record.RunFile)); err != nil {
		return err
	}
	return record.RemoveAll(dir)
}
