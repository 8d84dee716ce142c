package checkout

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// An earlier Postern would take a part for the whole, so only the journal of a part has the later version.
const (
	wholeJournalVersion = 1
	journalVersion      = 2
)

// phase is the extension of a journal's file, so that entering the next one needs no space.
type phase string

const (
	staging phase = ".staging"
	moving  phase = ".moving"
	done    phase = ".done"
)

// journal is all that finishing or undoing an apply needs. It is written once, before anything else.
type journal struct {
	V int `json:"v"`
	record.Outcome
	Identity tree.Identity `json:"identity"`
	Record   wire.Text     `json:"record"`
	Steps    []*step       `json:"steps"`
	// Vacated are the folders that go at the end if they are empty, the deepest first.
	Vacated []wire.Text `json:"vacated,omitempty"`

	dir, id string
	phase   phase
}

func (j *journal) path(in phase) string { return filepath.Join(j.dir, j.id+string(in)) }

func (j *journal) write() error {
	data, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return atomicfile.Write(j.path(j.phase), data, atomicfile.Options{Durable: true})
}

func readJournal(dir, name string) (*journal, error) {
	extension := filepath.Ext(name)
	j := &journal{dir: dir, id: strings.TrimSuffix(name, extension), phase: phase(extension)}
	data, err := os.ReadFile(j.path(j.phase))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, j)
	switch {
	case j.V > journalVersion || !slices.Contains([]phase{staging, moving, done}, j.phase):
		return nil, fmt.Errorf("%s: %w", j.path(j.phase), record.ErrNewer)
	case err != nil || j.V < 1 || slices.ContainsFunc(j.Steps, j.isUnsound):
		return nil, fmt.Errorf("%s is damaged", j.path(j.phase))
	}
	return j, nil
}

// isUnsound guards the removal of staging folders: it must never take one of the user's.
func (j *journal) isUnsound(s *step) bool {
	return s == nil || !filepath.IsLocal(s.name()) || path.Base(path.Dir(s.slot())) != stagingPrefix+j.id
}

func (j *journal) enter(next phase) error {
	if err := os.Rename(j.path(j.phase), j.path(next)); err != nil {
		return err
	}
	j.phase = next
	return atomicfile.SyncFolder(j.dir)
}

func (j *journal) remove() error { return os.Remove(j.path(j.phase)) }

// stagings returns the folders of the slots.
func (j *journal) stagings() []string { return j.foldersOf((*step).slot) }

// parents returns the folders that the steps change.
func (j *journal) parents() []string { return j.foldersOf((*step).name) }

func (j *journal) foldersOf(file func(*step) string) (dirs []string) {
	for _, s := range j.Steps {
		dirs = append(dirs, path.Dir(file(s)))
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
