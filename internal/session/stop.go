package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/alarm"
)

// StatusTimedOut is the exit status of a run that reached its timeout.
const StatusTimedOut = 124

var (
	errStopped  = errors.New("the run was stopped with `postern stop`")
	errTimedOut = errors.New("the run reached its timeout")
)

// stopper ends a run before its task does: at `postern stop`, or at the timeout.
type stopper struct {
	// asked ends with one of the two errors above.
	asked   context.Context
	ask     context.CancelCauseFunc
	timeout time.Duration
	// disarm returns once the timeout can no longer strike.
	disarm func()
}

// newStopper also has a stop count as a request to end, in the options.
func newStopper(options *Options) *stopper {
	asked, ask := context.WithCancelCause(context.Background())
	ending, end := context.WithCancel(asked)
	signalled := options.Ending
	options.Ending = ending.Done()
	go func() {
		defer end()
		select {
		case <-signalled:
		case <-asked.Done():
		}
	}()
	return &stopper{asked: asked, ask: ask, timeout: time.Duration(options.Policy.Limits.Timeout), disarm: func() {}}
}

// armStopper starts the clock, and takes requests to stop.
func (s *Session) armStopper() error {
	control.Stop.Handle(s.control, func(context.Context, struct{}) (struct{}, error) {
		if s.stopper.asked.Err() == nil {
			// A failure to write reaches the session through the record.
			_ = s.Record.Update(func(run *record.Run) { run.Stopped = record.Now() })
		}
		s.stopper.ask(errStopped)
		return struct{}{}, nil
	})
	if s.stopper.timeout == 0 {
		return nil
	}
	disarm, err := alarm.After(s.stopper.timeout, s.timeOut)
	if err != nil {
		return fmt.Errorf("set the timeout: %w", err)
	}
	s.stopper.disarm = disarm
	return nil
}

func (s *Session) timeOut() {
	s.stopper.ask(errTimedOut)
	if s.hasTimedOut() {
		detail := fmt.Sprintf("the run reached its --timeout of %s, and was ended", s.stopper.timeout)
		s.RecordCapHit(record.CapHit{Cap: record.CapTimeout, Count: 1, Detail: detail})
	}
}

func (s *Session) hasTimedOut() bool { return errors.Is(context.Cause(s.stopper.asked), errTimedOut) }

// TaskEnded stops the clock, so that the time that a tier takes to clear up does not count. It may be called twice.
func (s *Session) TaskEnded() { s.stopper.disarm() }

// RecordCapHit records that the task has run into a cap now. The run's summary says so.
func (s *Session) RecordCapHit(hit record.CapHit) {
	hit.Time = record.Now()
	// A failure to write reaches the session through the record.
	_ = s.Record.Update(func(run *record.Run) { run.AddCapHit(hit) })
}

// Stopping returns a context that ends when `postern stop` or the timeout asks the tier to end the run.
func (s *Session) Stopping() context.Context { return s.stopper.asked }

// UntilStopping returns a context that ends with ctx, or with Stopping.
func (s *Session) UntilStopping(ctx context.Context) context.Context {
	either, cancel := context.WithCancel(ctx)
	context.AfterFunc(s.stopper.asked, cancel)
	return either
}

// layers returns the timeout's layer, if there is a timeout.
func (s *stopper) layers() []record.Layer {
	if s.timeout == 0 {
		return nil
	}
	return []record.Layer{record.CapTimeout.Layer(fmt.Sprintf("the run ends %s after its start", s.timeout))}
}
