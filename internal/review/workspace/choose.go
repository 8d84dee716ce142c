package workspace

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
)

// Ref returns what a hint gives as RUN for a record: its id, or its path if it is not among the user's runs.
func Ref(recordDir string) string {
	if dirs, err := xdg.Find(); err == nil && filepath.Dir(recordDir) == dirs.Runs() {
		return safetext.ShellWord(filepath.Base(recordDir))
	}
	path, _ := filepath.Abs(recordDir)
	return safetext.ShellWord(path)
}

// Latest returns the run that is meant when none is named: the latest
// disposable one whose workspace holds the folder here, or else the latest of all.
func Latest(runsDir, here string) (record.Record, error) {
	dirs, err := record.List(runsDir)
	if err != nil {
		return record.Record{}, err
	}
	for _, dir := range slices.Backward(dirs) {
		if !isDisposable(dir) {
			continue
		}
		if rec, err := record.Open(dir); err == nil && hostpath.Within(here, PlaceOf(rec).Path) {
			return rec, nil
		}
	}
	return record.Find(runsDir, "")
}

// Rivals returns the other runs that the user may mean instead of the latest, oldest first:
// those with pending changes to its workspace, to a folder in that, or to one above. A run that was resumed is no rival.
func Rivals(runsDir string, latest record.Record) (rivals []record.Record, err error) {
	dirs, err := record.List(runsDir)
	place := PlaceOf(latest).Path
	for _, dir := range dirs {
		if dir == latest.Dir || !IsPending(dir) || Successor(dir) != "" {
			continue
		}
		rec, openErr := record.Open(dir)
		if openErr != nil {
			continue // it cannot have been read, and cannot be applied
		}
		if other := PlaceOf(rec).Path; hostpath.Within(place, other) || hostpath.Within(other, place) {
			rivals = append(rivals, rec)
		}
	}
	return rivals, err
}

// IsPassedOver reports whether the user has moved on from a run, and cannot mean to
// apply it: it met a conflict before a later run began, and it would still meet one.
func IsPassedOver(rec, later record.Record) bool {
	refusal, err := os.Stat(scratchOf(rec.Dir).path(refusedFile))
	if err != nil || refusal.ModTime().After(later.Started) {
		return false
	}
	changes, err := Open(rec)
	if err != nil {
		return false
	}
	defer changes.Close()
	_, err = changes.Apply(context.Background(), Target{Dir: PlaceOf(rec).Path, CheckOnly: true, Say: func(string) {}})
	return isConflict(err)
}
