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
// stat for each source and two for each unsettled record.
func (m *Monitor) poll() {
	m.state.now = m.clock()
	anySwept := false
	for _, src := range m.sources {
		changed := modTime(src.path)
		if src.needsSweep(changed, m.state.now) {
			m.sweep(src, changed)
			anySwept = true
		} else {
			m.visit(src, src.unsettled)
		}
	}
	if anySwept {
		m.forgetMissing()
	}
}

// modTime is zero for a folder that is not there.
func modTime(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (src *source) needsSweep(changed, now time.Time) bool {
	mayHaveMissedAChange := src.swept.Sub(changed).Abs() <= clockGrain
	return !changed.Equal(src.changed) || mayHaveMissedAChange || now.Sub(src.swept) >= sweepInterval
}

// sweep lists a source's records afresh, and visits them all.
func (m *Monitor) sweep(src *source, changed time.Time) {
	src.changed = changed
	src.swept = m.state.now
	dirs, err := recordsIn(src.path)
	if err != nil {
		m.report(m.cursorFor(src.path), err)
	}
	known := src.records
	src.records = make(map[string]*watched, len(dirs))
	inOrder := make([]*watched, len(dirs))
	for i, dir := range dirs {
		w := known[dir]
		if w == nil {
			w = &watched{dir: dir}
		}
		src.records[dir] = w
		inOrder[i] = w
	}
	m.visit(src, inOrder)
}

func (m *Monitor) visit(src *source, records []*watched) {
	src.unsettled = nil
	for _, w := range records {
		m.catchUp(w)
		if !w.settled(m.state.now) {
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
