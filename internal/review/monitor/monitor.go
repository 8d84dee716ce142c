// Package monitor derives Prometheus metrics from records. docs/monitoring.md
// describes the metrics and what holds across restarts.
package monitor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/postern/postern/internal/sys/cure"
)

// Config says what to monitor.
type Config struct {
	// Folders each hold records, or are one. They need not exist yet.
	Folders   []string
	StateFile string
	// Version is for the build info.
	Version string
	// MaxNamed, unless it is 0, bounds the series of each metric that have a label value that the task chose.
	MaxNamed int
	// Warn is told of problems that the monitor carries on after, once each.
	Warn func(error)
}

// Monitor counts each line of each record once.
type Monitor struct {
	config Config
	clock  func() time.Time
	lock   *os.File

	mu         sync.Mutex
	state      *state
	sources    []*source
	opened     int // records opened so far
	saveFailed bool
}

// Open resumes from the state file, if there is one, and catches up with the records.
func Open(config Config) (*Monitor, error) {
	m := &Monitor{config: config, clock: time.Now}
	for _, folder := range config.Folders {
		path, err := filepath.Abs(folder)
		if err == nil {
			_, err = recordsIn(path)
		}
		if err != nil {
			return nil, cure.With(fmt.Errorf("cannot read the records as uid %d: %w", os.Getuid(), err),
				"Name a folder of records, and run the monitor as the user who owns it")
		}
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			config.Warn(fmt.Errorf("%s does not exist yet; waiting for it", path))
		}
		m.sources = append(m.sources, &source{path: path})
	}
	var err error
	if m.lock, err = lockState(config.StateFile); err != nil {
		return nil, err
	}
	m.state, err = loadState(config.StateFile)
	if err == nil {
		m.state.maxNamed = config.MaxNamed
		m.poll()
		m.state.dirty = true // find out now whether it can be saved
		err = m.state.save(config.StateFile)
	}
	if err != nil {
		m.lock.Close()
		return nil, err
	}
	return m, nil
}

// Close saves the state and leaves it to the next monitor.
func (m *Monitor) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return errors.Join(m.state.save(m.config.StateFile), m.lock.Close())
}
