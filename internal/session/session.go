// Package session is one run, in any tier: its live policy, its record, its
// notices and its control channel.
//
// A tier calls Begin, hands each Site to Serve, and calls End.
package session

import (
	"crypto/ecdsa"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/cluster"
	"github.com/postern/postern/internal/gateway/inspect"
	"github.com/postern/postern/internal/gateway/upstream"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/project"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
	"github.com/postern/postern/proxy"
)

// Exit statuses of Postern's own.
const (
	StatusDenied = 123 // with FailOnDeny
	StatusFailed = 125
)

// Options are the same for every tier.
type Options struct {
	Dirs xdg.Dirs
	// Workspace is the current folder, without symlinks.
	Workspace string
	// Policy is the one that the run starts with.
	Policy policy.Policy
	// RecordDir is --record. Without it, the record goes to the state folder.
	RecordDir                string
	Audit, Quiet, FailOnDeny bool
	// AskTimeout is how long a question waits for its answer, if the policy asks.
	AskTimeout time.Duration
	Stderr     io.Writer
	// Ending is closed when Postern is asked to end. From then on, a Stderr that nobody reads holds nothing up. It may be nil.
	Ending <-chan struct{}
	// Limits are the process's, which all its sessions share.
	Limits gateway.Limits
	// Pod is nil unless the session serves a pod.
	Pod *Pod
}

// Pod is what differs for a session in a pod. It runs in the task's closed namespace, and the task outlives it.
type Pod struct {
	Cluster *cluster.Network
	// AuthorityKey is the same for each of the pod's sessions.
	AuthorityKey *ecdsa.PrivateKey
	// Keep stores a valid change for the pod's later sessions, before it takes effect. An error refuses the change.
	Keep func(control.Change) error
}

// Session is one run, from the creation of its record to its end. It is an event.Sink.
type Session struct {
	Record     *record.Writer
	Inspection *inspect.Inspection
	Console    Console

	// ref is what other commands take as RUN.
	ref        string
	failOnDeny bool
	live       *livePolicy
	limits     gateway.Limits
	meter      proxy.Meter
	proxies    upstream.Proxies
	notices    *notice.Board
	control    *control.Server
	stopper    *stopper
	asking     asking
	cluster    *cluster.Network // nil outside a pod
}

// Begin checks what can be checked beforehand, and starts the record. If it
// succeeds, End must be called.
func Begin(options Options, mode record.Mode, command []string) (*Session, error) {
	stopper := newStopper(&options)
	s := &Session{
		stopper:    stopper,
		Console:    NewConsole(options),
		failOnDeny: options.FailOnDeny,
		limits:     options.Limits,
	}
	rules, err := options.Policy.Ruleset(options.Audit)
	if err != nil {
		return nil, err
	}
	s.Inspection, err = inspect.New(options.Policy, options.InspectionHost(), s.limits.ModelBodies)
	if err != nil {
		return nil, err
	}
	s.proxies = upstream.Find(options.Policy.Network.UpstreamProxy, os.Getenv)
	if ignored := s.proxies.Ignored; ignored != nil {
		s.Console.Warn("%v. %s", ignored, strings.Join(cure.Of(ignored), " "))
	}
	for _, note := range slices.Concat(options.Policy.Notes, s.Inspection.Notes(rules)) {
		s.Console.Say("%s", note)
	}
	run, err := newRun(options, mode, command)
	if err != nil {
		return nil, err
	}
	if err := s.createRecord(options, run); err != nil {
		return nil, err
	}
	s.live = newLivePolicy(enforcement{policy: options.Policy, audit: options.Audit, inspection: s.Inspection, proxies: s.proxies}, rules, s.Record)
	if options.Pod != nil {
		s.cluster = options.Pod.Cluster
		s.live.keep = options.Pod.Keep
	}
	s.notices = notice.NewBoard(s.Console.Notices())
	s.Inspection.ReportTo(s)
	s.startAsking(options, run)
	s.control, err = control.Listen(run.ID, s.allowOne, s.handleChanges, s.handleQuestions)
	if err == nil {
		err = s.armStopper()
	}
	if err != nil {
		_, err = s.End(StatusFailed, err)
		return nil, err
	}
	return s, nil
}

// InspectionHost returns what inspection needs to know about this process.
func (options Options) InspectionHost() inspect.Host {
	sources := policy.Sources{Dirs: options.Dirs, Workspace: options.Workspace}
	host := inspect.Host{
		Home:     options.Dirs.Home,
		Writable: sources.Writable(options.Policy),
		Written:  sources.TaskWritten(options.Policy),
		Args:     os.Args,
		Getenv:   os.Getenv,
	}
	if options.Pod != nil {
		host.Pod = &inspect.Pod{AuthorityKey: options.Pod.AuthorityKey, Dial: options.Pod.Cluster.Dial}
	}
	return host
}

func newRun(options Options, mode record.Mode, command []string) (record.Run, error) {
	run := record.Run{Mode: mode, Command: command, Started: record.Now(), Audit: options.Audit, Enforcement: []record.Layer{}}
	run.ID = record.NewID(run.Started)
	if mode == record.ModeRun {
		run.Workspace = options.Workspace
		run.Project = project.Find(options.Workspace, options.Dirs.Home).Root
	}
	var err error
	run.Policy, run.PolicyHash, err = options.Policy.Recorded()
	return run, err
}

func (s *Session) createRecord(options Options, run record.Run) (err error) {
	dir := filepath.Join(options.Dirs.Runs(), run.ID)
	s.ref = run.ID
	if options.RecordDir != "" {
		dir, err = filepath.Abs(options.RecordDir)
		if err != nil {
			return err
		}
		s.ref = safetext.ShellWord(dir)
	}
	s.Record, err = record.Create(dir, run)
	return err
}

// Ref returns what other commands take as RUN for this session, ready for a shell.
func (s *Session) Ref() string { return s.ref }

// Emit records an event and announces it.
func (s *Session) Emit(e event.Event) {
	s.Record.Emit(e)
	s.notices.Emit(e)
}

// PrintNoticesWith routes the notices of refusals through print, unless the
// session is quiet. Those that print declines are shown at the end.
func (s *Session) PrintNoticesWith(print func(message string) bool) {
	if !s.Console.quiet {
		s.notices.PrintWith(print)
	}
}

// End finishes the record, after every Serve has returned. It takes the task's
// status and the tier's own failure. It returns the status to exit with and, if
// Postern itself failed, every cause.
func (s *Session) End(status int, failure error) (int, error) {
	s.TaskEnded()
	s.Inspection.Close()
	if s.control != nil {
		s.control.Close()
	}
	s.asking.queue.Close()
	s.live.ports.close()
	failure = joinOnce(s.Record.Err(), failure)
	totals := s.Record.Totals()
	switch {
	case failure != nil:
		status = StatusFailed
	case s.hasTimedOut():
		status = StatusTimedOut
	case s.failOnDeny && totals.Denied+totals.Audited > 0:
		status = StatusDenied
	}
	run, err := s.Record.Finish(status, failure)
	s.notices.Close() // this waits for stderr, which must not hold up the record
	if err != nil && !errors.Is(failure, err) {
		return StatusFailed, errors.Join(failure, err)
	}
	if err != nil {
		run.Digest = "" // it may not have reached the disk
	}
	s.summarise(run)
	return status, failure
}

// joinOnce joins two errors, unless the second already holds the first.
func joinOnce(first, second error) error {
	if errors.Is(second, first) {
		return second
	}
	return errors.Join(first, second)
}
