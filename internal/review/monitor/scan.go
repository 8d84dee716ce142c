package monitor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/postern/postern/internal/record"
)

const (
	// sweepInterval is how long a change to a settled record can go unnoticed.
	sweepInterval = time.Minute
	// clockGrain covers file systems whose times are too coarse to tell two changes apart.
	clockGrain = 2 * time.Second
	// forgetAfter is how long a missing record may take to return, as when its
	// disk is unmounted, without being counted again.
	forgetAfter = 30 * 24 * time.Hour
)

// source is a folder that the monitor was given: one record, or a folder of them.
type source struct {
	path    string
	changed time.Time // the folder's own time, at the last sweep
	swept   time.Time
	records map[string]*watched // by path
	// unsettled holds the records that every poll looks at.
	unsettled []*watched
}

// poll counts what is new in the records. While nothing happens, it costs one
// stat for each source and each unsettled record.
func (m *Monitor) poll() {
	m.state.now = m.clock()
	sweeps := false
	for _, src := range m.sources {
		sweeps = m.pollSource(src) || sweeps
	}
	if sweeps {
		m.forgetMissing()
	}
}

func (m *Monitor) pollSource(src *source) (swept bool) {
	var changed time.Time
	if info, err := os.Stat(src.path); err == nil {
		changed = info.ModTime()
	}
	now := m.state.now
	if changed.Equal(src.changed) && src.swept.Sub(changed).Abs() > clockGrain && now.Sub(src.swept) < sweepInterval {
		m.visit(src, src.unsettled)
		return false
	}
	src.changed, src.swept = changed, now
	dirs, err := recordsIn(src.path)
	if err != nil {
		m.report(m.cursorFor(src.path), err)
	}
	all, records := make([]*watched, len(dirs)), make(map[string]*watched, len(dirs))
	for i, dir := range dirs {
		if all[i] = src.records[dir]; all[i] == nil {
			all[i] = &watched{dir: dir}
		}
		records[dir] = all[i]
	}
	src.records = records
	m.visit(src, all)
	return true
}

func (m *Monitor) visit(src *source, records []*watched) {
	src.unsettled = nil
	for _, w := range records {
		if m.catchUp(w); !w.settled(m.state.now) {
			src.unsettled = append(src.unsettled, w)
		}
	}
}

// recordsIn lists the records of a source.
func recordsIn(path string) ([]string, error) {
	_, err := os.Lstat(filepath.Join(path, record.EventsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return record.List(path)
	} else if err != nil {
		return nil, err
	}
	return []string{path}, nil
}

// forgetMissing keeps the state from growing with runs that were pruned long ago.
func (m *Monitor) forgetMissing() {
	present := make(map[string]bool, len(m.state.Cursors))
	for _, src := range m.sources {
		present[src.path] = true
		for _, w := range src.records {
			present[w.key] = true
		}
	}
	for key, run := range m.state.Cursors {
		switch {
		case present[key] && !run.Gone.IsZero():
			run.Gone = time.Time{}
		case !present[key] && run.Gone.IsZero():
			run.Gone = m.state.now
		case !present[key] && m.state.now.Sub(run.Gone) > forgetAfter:
			delete(m.state.Cursors, key)
		default:
			continue
		}
		m.state.dirty = true
	}
}

func (m *Monitor) activeRuns() int {
	active := make(map[string]bool)
	for _, src := range m.sources {
		for _, w := range src.unsettled {
			if w.state == record.Running {
				active[w.key] = true
			}
		}
	}
	return len(active)
}
