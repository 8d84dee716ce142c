package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// A run and the run that resumes it name each other. The link counts only while both do, so
// it ends when either is discarded or removed, and the earlier run's changes then wait again.

// successors is the content of resumedFile.
type successors struct {
	V       int         `json:"v"`
	Records []wire.Text `json:"records"`
}

// noteSuccessor needs the record's lock.
func (s scratch) noteSuccessor(recordDir string) error {
	all, err := readJSON[successors](s.path(resumedFile))
	if all.V > version {
		return fmt.Errorf("%s: %w", s.path(resumedFile), record.ErrNewer)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return writeJSON(s.path(resumedFile), successors{V: version, Records: append(all.Records, wire.Text(recordDir))})
}

// Successor returns the record of the latest run that has gone on with a run's changes and still holds them, or "".
func Successor(recordDir string) string {
	all, _ := readJSON[successors](scratchOf(recordDir).path(resumedFile)) // most runs have none
	for _, later := range slices.Backward(all.Records) {
		if Predecessor(string(later)) == hostpath.Real(recordDir) {
			return string(later)
		}
	}
	return ""
}

// Predecessor returns the record of the run that a run resumed, or "".
func Predecessor(recordDir string) string {
	st, err := scratchOf(recordDir).state()
	if err != nil || st.Resumes == "" {
		return ""
	}
	earlier := scratchOf(string(st.Resumes))
	all, _ := readJSON[successors](earlier.path(resumedFile)) // it goes when that run is discarded
	if !slices.Contains(all.Records, wire.Text(hostpath.Real(recordDir))) {
		return ""
	}
	return filepath.Dir(string(earlier))
}

// noteAppliedEarlier notes an application in the runs that led to this one, since its patch covers theirs.
func noteAppliedEarlier(recordDir string, application record.Application) error {
	seen := make(map[string]bool)
	for dir := Predecessor(recordDir); dir != "" && !seen[dir]; dir = Predecessor(dir) {
		seen[dir] = true
		if err := record.NoteApplied(dir, application); err != nil {
			return err
		}
	}
	return nil
}
