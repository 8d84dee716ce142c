package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/cure"
)

const stateVersion = 1

// state is what has been counted, and how far each record has been read. The
// two are saved together, so after a crash nothing is counted twice.
type state struct {
	stored
	families  map[string]family
	counters  map[seriesKey]counter
	longNames map[string]bool
	maxNamed  int       // Config.MaxNamed
	now       time.Time // when the current poll began
	dirty     bool
}

// stored is the format of the state file.
type stored struct {
	V int `json:"v"`
	// Series is set only while the file is read or written.
	Series  []Series  `json:"series"`
	Connect Histogram `json:"connect"`
	// Values holds the admitted values of each FAMILY.LABEL, with their last use.
	Values map[string]map[string]time.Time `json:"values"`
	// Cursors is keyed by run, so a record that is moved or copied counts once.
	// What cannot be opened as a record is keyed by its path.
	Cursors map[string]*cursor `json:"cursors"`
}

// cursor is what the monitor remembers of one record.
type cursor struct {
	// Offset is in the events.
	Offset         int64 `json:"offset,omitempty"`
	ActivityOffset int64 `json:"activity_offset,omitempty"`
	// Named counts the values that the run brought to each FAMILY.LABEL.
	Named map[string]int `json:"named,omitempty"`
	// Reported is set once the record has been counted and named as unreadable.
	Reported bool `json:"reported,omitempty"`
	// Gone is when the record was first missed.
	Gone time.Time `json:"gone,omitzero"`
}

func newState() *state {
	s := &state{
		stored: stored{
			V:       stateVersion,
			Values:  make(map[string]map[string]time.Time),
			Cursors: make(map[string]*cursor),
		},
		families:  allFamilies(),
		counters:  make(map[seriesKey]counter),
		longNames: make(map[string]bool),
	}
	for name, f := range s.families {
		for _, labels := range f.knownSeries() {
			s.counters[seriesKey{name, labels}] = counter{}
		}
	}
	return s
}

// lockState keeps other monitors off the state file until the result is closed.
func lockState(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, stateError(err)
	}
	lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, stateError(err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = fmt.Errorf("another monitor uses %s", path)
		}
		return nil, stateError(err)
	}
	return lock, nil
}

func loadState(path string) (*state, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return newState(), nil
	} else if err != nil {
		return nil, stateError(err)
	}
	s, err := decodeState(data)
	if err != nil {
		return nil, cure.With(fmt.Errorf("cannot use the state file %s: %w", path, err),
			"Remove it to count the records afresh, or name another with --state FILE")
	}
	return s, nil
}

func decodeState(data []byte) (*state, error) {
	s := newState()
	s.V = 0
	err := json.Unmarshal(data, &s.stored)
	switch {
	case s.V > stateVersion:
		return nil, errors.New("a newer Postern wrote it")
	case err != nil:
		return nil, err
	case s.V < 1 || s.Values == nil || s.Cursors == nil:
		return nil, errors.New("it is not a monitor's state")
	}
	for key, run := range s.Cursors {
		if run == nil || run.Offset < 0 || run.ActivityOffset < 0 {
			return nil, fmt.Errorf("its entry for %q is damaged", key)
		}
	}
	for _, series := range s.Series {
		if _, ok := s.families[series.Family]; !ok {
			return nil, fmt.Errorf("it holds the unknown metric %q", series.Family)
		}
		s.counters[seriesKey{series.Family, series.Labels}] = counter{series.Value, series.First}
	}
	s.Series = nil
	return s, nil
}

// save replaces the state file, if there is news, in one step that survives a power cut.
func (s *state) save(path string) error {
	if !s.dirty {
		return nil
	}
	content := s.stored
	content.Series = s.snapshot().WithoutZeros().Series
	data, err := json.Marshal(content)
	if err == nil {
		err = atomicfile.Write(path, data, atomicfile.Options{Durable: true})
	}
	if err != nil {
		return stateError(err)
	}
	s.dirty = false
	return nil
}

func stateError(err error) error {
	return cure.With(fmt.Errorf("cannot keep the monitor's state: %w", err),
		"Name a writable file of its own with --state FILE")
}
