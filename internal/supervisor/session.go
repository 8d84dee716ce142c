// Package supervisor puts the parts together. A Session is what every way in
// shares: the policy, the record and the notices. A Gateway serves one network
// namespace's sockets for it, and Run adds a box.
package supervisor

import (
	"errors"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/xdg"
	"github.com/postern/postern/ruleset"
)

// Exit statuses of Postern's own.
const (
	StatusDenied = 123 // with FailOnDeny
	StatusFailed = 125
)

// Options are the same for every way in.
type Options struct {
	Dirs xdg.Dirs
	// Workspace is the current folder, without symlinks.
	Workspace string
	Policy    policy.Policy
	// RecordDir is --record; without it the record goes to the state folder.
	RecordDir                string
	Audit, Quiet, FailOnDeny bool
	// ProxyEnv sets the proxy variables to the explicit proxy.
	ProxyEnv bool
	Stderr   io.Writer
}

// Session is one run, from its record's creation to its end. It is an event.Sink.
type Session struct {
	Options
	ID         string
	Record     *record.Writer
	Pool       *dnsguard.Pool
	Inspection *Inspection

	notices *notice.Board
	control *control.Server
	rules   atomic.Pointer[ruleset.Set]
	amended policy.Policy // the control server's goroutine owns it

	failOnce sync.Once
	failed   chan struct{} // closed by Fail, after failure is set
	failure  error
	ended    chan struct{} // closed by End
}

// Begin checks what can be checked beforehand and starts the record. After it, End must be called.
func Begin(options Options, mode record.Mode, command []string) (*Session, error) {
	s := &Session{Options: options, amended: options.Policy, failed: make(chan struct{}), ended: make(chan struct{})}
	rules, err := s.Policy.Ruleset(s.Audit)
	if err != nil {
		return nil, err
	}
	s.rules.Store(rules)
	if s.Pool, err = dnsguard.NewPool(s.Policy.Network.SyntheticRange); err != nil {
		return nil, err
	}
	if s.Inspection, err = newInspection(s); err != nil {
		return nil, err
	}
	if err := s.createRecord(mode, command); err != nil {
		return nil, err
	}
	s.notices = notice.NewBoard(s.chatter())
	go func() {
		select {
		case <-s.Record.Failed():
			s.Fail(s.Record.Err())
		case <-s.ended:
		}
	}()
	if s.control, err = control.Listen(s.ID, s.allow); err != nil {
		_, err = s.End(StatusFailed, err)
		return nil, err
	}
	return s, nil
}

func (s *Session) createRecord(mode record.Mode, command []string) (err error) {
	run := record.Run{Mode: mode, Command: command, Started: record.Now(), Audit: s.Audit, Enforcement: []record.Layer{}}
	if mode == record.ModeRun {
		run.Workspace = s.Workspace
	}
	s.ID = record.NewID(run.Started)
	run.ID = s.ID
	if run.Policy, run.PolicyHash, err = s.Policy.Recorded(); err != nil {
		return err
	}
	dir := filepath.Join(s.Dirs.Runs(), s.ID)
	if s.RecordDir != "" {
		if dir, err = filepath.Abs(s.RecordDir); err != nil {
			return err
		}
	}
	s.Record, err = record.Create(dir, run)
	return err
}

// chatter is where messages go that --quiet silences.
func (s *Session) chatter() io.Writer {
	if s.Quiet {
		return io.Discard
	}
	return s.Stderr
}

// Emit records an event and announces it.
func (s *Session) Emit(e event.Event) {
	s.Record.Emit(e)
	s.notices.Emit(e)
}

// Enforce records the layers that are in force, with those that every session has.
func (s *Session) Enforce(layers []record.Layer) error {
	allowlist := record.Layer{Name: "allowlist", Enforced: !s.Audit, Detail: notice.Count(uint64(len(s.Policy.Network.Allow)), "allow rule")}
	if s.Audit {
		allowlist.Detail = "--audit: unlisted hosts are let through and recorded; deny rules and the address check hold"
	}
	layers = append(append(layers, allowlist), s.Inspection.layers()...)
	if proxy := s.Policy.Network.UpstreamProxy.Address; proxy != "" {
		layers = append(layers, record.Layer{Name: "upstream proxy", Enforced: true, Detail: proxy + " resolves names itself, so the address check covers only what this host can resolve"})
	}
	return s.Record.Update(func(run *record.Run) { run.Enforcement = layers })
}

// Fail stops the run: whoever runs the session must watch Failed.
func (s *Session) Fail(err error) {
	s.failOnce.Do(func() {
		s.failure = err
		close(s.failed)
	})
}

// Failed is closed when the run can no longer be enforced or recorded.
func (s *Session) Failed() <-chan struct{} { return s.failed }

// End finishes the record, after every Gateway is closed. It returns the
// status to exit with and, if Postern itself failed, the cause.
func (s *Session) End(status int, cause error) (int, error) {
	close(s.ended)
	if s.control != nil {
		s.control.Close()
	}
	s.notices.Close()
	select {
	case <-s.failed:
		cause = s.failure
	default:
	}
	totals := s.Record.Totals()
	if cause != nil {
		status = StatusFailed
	} else if s.FailOnDeny && totals.Denied+totals.Audited > 0 {
		status = StatusDenied
	}
	run, err := s.Record.Finish(status, cause)
	if err != nil && !errors.Is(cause, err) {
		return StatusFailed, errors.Join(cause, err)
	}
	s.summarise(run)
	return status, cause
}
