package record

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/cure"
)

// Writer keeps one run's record. It is an event.Sink.
type Writer struct {
	dir                       *os.Root
	events, activity, capture *os.File
	log                       *eventLog
	activityLog               *foldedLog[activityKey]
	// Each sum is written under its log's lock.
	eventsSum, activitySum *digester
	// programs is the last ID that a program was given.
	programs atomic.Uint64

	mu  sync.Mutex // protects run
	run Run

	failOnce sync.Once
	failed   chan struct{} // closed by fail, after err is set
	err      error
}

// Create starts a record in dir, making it and its parents. It refuses a
// folder that holds anything, so that no record is ever overwritten.
func Create(dir string, run Run) (*Writer, error) {
	run.V = Version
	w := &Writer{run: run, eventsSum: newDigester(), activitySum: newDigester(), failed: make(chan struct{})}
	if err := w.create(dir); err != nil {
		w.closeFiles()
		return nil, cure.With(fmt.Errorf("cannot write the record in %s: %w", dir, err),
			"Choose an empty, writable folder with --record DIR, or set XDG_STATE_HOME")
	}
	w.log = newEventLog(io.MultiWriter(w.events, w.eventsSum), defaultSizeCap, w.fail)
	w.activityLog = newFoldedLog[activityKey](io.MultiWriter(w.activity, w.activitySum), activitySizeCap, w.fail)
	return w, nil
}

func (w *Writer) create(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		return errors.New("the folder is not empty")
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	if w.dir, err = os.OpenRoot(dir); err != nil {
		return err
	}
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL | os.O_APPEND
	if w.events, err = w.dir.OpenFile(EventsFile, flags, 0o600); err != nil {
		return err
	}
	if err := markLive(w.events); err != nil {
		return fmt.Errorf("lock %s: %w", EventsFile, err)
	}
	if w.activity, err = w.dir.OpenFile(ActivityFile, flags, 0o600); err != nil {
		return err
	}
	if w.capture, err = w.dir.OpenFile(CaptureFile, flags, 0o600); err != nil {
		return err
	}
	return writeRun(w.dir, w.run)
}

// Dir returns the record's folder.
func (w *Writer) Dir() string { return w.dir.Name() }

// ID returns the run's id.
func (w *Writer) ID() string { return w.run.ID }

// Capture returns the file for refused packets. The Writer closes it.
func (w *Writer) Capture() *os.File { return w.capture }

// Emit appends an event, or folds it into an equal one that was just written.
func (w *Writer) Emit(e event.Event) { w.log.emit(e) }

// CopyEventsTo has each later line of the events written to out as well. A failure there counts as the record's.
func (w *Writer) CopyEventsTo(out io.Writer) {
	w.log.mu.Lock()
	defer w.log.mu.Unlock()
	w.log.out = io.MultiWriter(w.log.out, out)
}

// Totals sums the events emitted so far.
func (w *Writer) Totals() Totals { return w.log.sum() }

// Update changes run.json.
func (w *Writer) Update(change func(*Run)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.run)
	if err := writeRun(w.dir, w.run); err != nil {
		w.fail(err)
	}
	return w.Err()
}

// Stage changes what the next write of run.json holds. It saves a write just before Finish.
func (w *Writer) Stage(change func(*Run)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.run)
}

// Failed is closed once a write has failed. The run must then stop.
func (w *Writer) Failed() <-chan struct{} { return w.failed }

// Err returns the first write failure.
func (w *Writer) Err() error {
	select {
	case <-w.failed:
		return w.err
	default:
		return nil
	}
}

// Finish writes the last events and the outcome, and seals and closes the record.
// cause is Postern's own failure, if there was one.
func (w *Writer) Finish(exitStatus int, cause error) (Run, error) {
	defer w.closeFiles()
	w.log.close()
	w.activityLog.close()
	err := w.Update(func(run *Run) {
		run.Finished = Now()
		run.ExitStatus = &exitStatus
		run.Totals = w.Totals()
		if cause != nil {
			run.Error = cure.Explain(cause)
		} else if err := w.Err(); err != nil {
			run.Error = cure.Explain(err)
		}
		if err := w.seal(run); err != nil {
			w.fail(err)
		}
	})
	return w.run, err
}

func (w *Writer) fail(err error) {
	w.failOnce.Do(func() {
		w.err = cure.With(fmt.Errorf("cannot write the record: %w", err),
			"Free some space there, or choose another folder with --record DIR")
		close(w.failed)
	})
}

func (w *Writer) closeFiles() {
	w.capture.Close()
	w.activity.Close()
	w.events.Close()
	if w.dir != nil {
		w.dir.Close()
	}
}

// Now returns the time as records store it: UTC, to the millisecond.
func Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
