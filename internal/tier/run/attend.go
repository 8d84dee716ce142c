package run

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/terminal"
	"github.com/postern/postern/internal/tier/attend"
)

const statusInterrupted = attend.StatusInterrupted

func catchSignals() chan os.Signal { return attend.CatchSignals() }

func (s *site) catchJobControl() { attend.CatchJobControl(s.signals) }

// starter returns where the task and the processes of `postern exec` run.
func (s *site) starter() boxinit.Starter {
	if machine := s.vm.guest(); machine != nil {
		return machine
	}
	return s.box
}

// Attend starts the task and stays with it until no process of it is left.
func (s *site) Attend(ctx context.Context) error {
	defer s.session.TaskEnded()
	if s.session.Stopping().Err() != nil {
		s.status = 128 + int(unix.SIGTERM)
		return nil
	}
	task, err := s.starter().MainProcess()
	if err != nil {
		return err
	}
	defer task.Close()
	patrol, endPatrol := context.WithCancel(ctx)
	var scratchWatcher errgroup.Group
	client := attend.Client{Signals: s.signals, Stderr: s.session.Console.Stderr(), Suspending: s.whileSuspended}
	client.Started = func(tty *terminal.Terminal) {
		if tty != nil {
			s.session.PrintNoticesWith(tty.Print)
			s.session.AlertWith(tty.Alert)
		}
		close(s.taskStarted)
		go s.endWhenStopping(patrol)
		scratchWatcher.Go(func() error { return s.watchScratch(patrol) })
		s.guardWatcher.Go(func() { s.caps.watch(patrol, s.session, tty) })
		s.guardWatcher.Go(s.watchGuards)
		s.guardWatcher.Go(func() { s.patrolGit(patrol) })
	}
	outcome, err := client.Attend(ctx, task, s.plan.Task)
	endPatrol()
	s.status = outcome.Status
	s.interrupted = outcome.Interrupted
	return errors.Join(err, scratchWatcher.Wait())
}

// stopGrace is how long a task has to end by itself after `postern stop` or the timeout.
const stopGrace = 5 * time.Second

// endWhenStopping returns when ctx ends at the latest.
func (s *site) endWhenStopping(ctx context.Context) {
	select {
	case <-s.session.Stopping().Done():
	case <-ctx.Done():
		return
	}
	s.starter().Signal(unix.SIGTERM)
	s.starter().Signal(unix.SIGCONT) // a stopped process would not act on it
	select {
	case <-time.After(stopGrace):
		s.starter().Signal(unix.SIGKILL)
	case <-ctx.Done():
	}
}
