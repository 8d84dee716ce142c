package monitor

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/postern/postern/internal/record"
)

// watched is a record folder as it was last seen.
type watched struct {
	dir string
	key string // of its cursor
	// state is "" if the last read failed.
	state record.State
	// broken is set if it failed, and not because the record is being made or removed.
	broken bool
	events stamp
}

// stamp tells whether a file has changed.
type stamp struct{ size, modified int64 }

// settled reports whether the record can wait for the next sweep. An
// interrupted one cannot: some network mounts hide a live writer's lock.
func (w *watched) settled(now time.Time) bool {
	if w.broken {
		return true
	}
	return w.state == record.Finished && now.Sub(time.Unix(0, w.events.modified)) > sweepInterval
}

// catchUp counts whatever the record has gained.
func (m *Monitor) catchUp(w *watched) {
	var events stamp
	info, statErr := os.Stat(filepath.Join(w.dir, record.EventsFile))
	if statErr == nil {
		events = stamp{info.Size(), info.ModTime().UnixNano()}
	}
	if events == w.events && (w.state == record.Finished || w.state == record.Interrupted) {
		return
	}
	*w = watched{dir: w.dir, key: w.dir, events: events}
	m.opened++
	rec, err := record.Open(w.dir)
	if err == nil {
		w.key = cmp.Or(rec.ID, w.dir) + "@" + strconv.FormatInt(rec.Started.UnixMilli(), 10)
		if m.state.Cursors[w.key] == nil {
			m.state.add(m.cursorFor(w.key), rec.Started, 1, runs)
		}
		err = m.readEvents(w.dir, m.cursorFor(w.key))
	}
	if err == nil {
		w.state = rec.State
		return
	}
	// A record that is being made or removed lacks files. A finished one must have its events.
	lostItsEvents := statErr != nil && rec.State == record.Finished
	if lostItsEvents || !errors.Is(err, fs.ErrNotExist) {
		w.broken = true
		m.report(m.cursorFor(w.key), err)
	}
}

// readEvents reads on from the cursor. A torn last line waits for its end.
func (m *Monitor) readEvents(dir string, run *cursor) error {
	events, err := record.OpenEvents(dir, run.Offset)
	if err != nil {
		return err
	}
	defer events.Close()
	for {
		e, err := events.Next()
		_, badLine := errors.AsType[*record.LineError](err)
		switch {
		case err == nil:
			m.state.count(run, e)
		case badLine:
			m.report(run, err)
		case errors.Is(err, io.EOF):
			return nil
		default:
			return err
		}
		run.Offset = events.Offset()
		m.state.dirty = true
	}
}

func (m *Monitor) cursorFor(key string) *cursor {
	if m.state.Cursors[key] == nil {
		m.state.Cursors[key] = new(cursor)
	}
	return m.state.Cursors[key]
}

// report counts and names a record's first problem.
func (m *Monitor) report(run *cursor, problem error) {
	if run.Reported {
		return
	}
	run.Reported = true
	cause := "corrupt"
	if errors.Is(problem, record.ErrNewer) {
		cause = "newer"
	} else if errors.Is(problem, fs.ErrPermission) {
		cause = "access"
	}
	m.state.add(run, m.state.now, 1, unreadable, cause)
	m.config.Warn(problem)
}
