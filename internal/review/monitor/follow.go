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
	broken           bool
	events, activity stamp
}

// stamp tells whether a file has changed.
type stamp struct{ size, modified int64 }

// stampOf is zero for a file that is not there.
func stampOf(dir, name string) stamp {
	info, err := os.Stat(filepath.Join(dir, name))
	if err != nil {
		return stamp{}
	}
	return stamp{info.Size(), info.ModTime().UnixNano()}
}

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
	events := stampOf(w.dir, record.EventsFile)
	activity := stampOf(w.dir, record.ActivityFile)
	if events == w.events && activity == w.activity && (w.state == record.Finished || w.state == record.Interrupted) {
		return
	}
	*w = watched{dir: w.dir, key: w.dir, events: events, activity: activity}
	m.opened++
	rec, err := record.Open(w.dir)
	if err == nil {
		w.key = cmp.Or(rec.ID, w.dir) + "@" + strconv.FormatInt(rec.Started.UnixMilli(), 10)
		if m.state.Cursors[w.key] == nil {
			m.state.add(m.cursorFor(w.key), rec.Started, 1, runs)
		}
		err = m.readStreams(rec, m.cursorFor(w.key))
	}
	if err == nil {
		w.state = rec.State
		return
	}
	// A record that is being made or removed lacks files. A finished one must have its streams.
	lostAStream := rec.State == record.Finished && stampOf(w.dir, record.RunFile) != stamp{}
	if lostAStream || !errors.Is(err, fs.ErrNotExist) {
		w.broken = true
		m.report(m.cursorFor(w.key), err)
	}
}

func (m *Monitor) readStreams(rec record.Record, run *cursor) error {
	events, err := record.OpenEvents(rec.Dir, run.Offset)
	if err != nil {
		return err
	}
	err = readOn(m, run, events, &run.Offset, m.state.count)
	if err != nil || !rec.HasActivity() {
		return err
	}
	activity, err := record.OpenActivity(rec.Dir, run.ActivityOffset)
	if err != nil {
		return err
	}
	return readOn(m, run, activity, &run.ActivityOffset, m.state.countActivity)
}

// readOn counts a stream's new lines, moves the offset past them, and closes it. A torn last line waits for its end.
func readOn[T any](m *Monitor, run *cursor, lines *record.Reader[T], offset *int64, count func(*cursor, T)) error {
	defer lines.Close()
	for {
		line, err := lines.Next()
		_, badLine := errors.AsType[*record.LineError](err)
		switch {
		case err == nil:
			count(run, line)
		case badLine:
			m.report(run, err)
		case errors.Is(err, io.EOF):
			return nil
		default:
			return err
		}
		*offset = lines.Offset()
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
	m.state.add(run, m.state.now, 1, unreadable, causeOf(problem))
	m.config.Warn(problem)
}

func causeOf(problem error) string {
	switch {
	case errors.Is(problem, record.ErrNewer):
		return "newer"
	case errors.Is(problem, fs.ErrPermission):
		return "access"
	}
	return "corrupt"
}
