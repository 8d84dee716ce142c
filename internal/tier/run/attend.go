package run

import (
	"context"
	"os"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/terminal"
	"github.com/postern/postern/internal/tier/attend"
)

const statusInterrupted = attend.StatusInterrupted

func catchSignals() chan os.Signal { return attend.CatchSignals() }

func (s *site) catchJobControl() { attend.CatchJobControl(s.signals) }

// starter returns where the task and the processes of `postern exec` run.
func (s *site) starter() boxinit.Starter { return s.box }

// Attend starts the task and stays with it until no process of it is left.
func (s *site) Attend(ctx context.Context) error {
	task, err := s.starter().MainProcess()
	if err != nil {
		return err
	}
	defer task.Close()
	patrol, endPatrol := context.WithCancel(ctx)
	defer endPatrol()
	client := attend.Client{Signals: s.signals, Stderr: s.session.Console.Stderr()}
	client.Started = func(tty *terminal.Terminal) {
		if tty != nil {
			s.session.PrintNoticesWith(tty.Print)
		}
		s.guardWatcher.Go(s.watchGuards)
		s.guardWatcher.Go(func() { s.patrolGit(patrol) })
	}
	outcome, err := client.Attend(ctx, task, s.plan.Task)
	s.status = outcome.Status
	s.interrupted = outcome.Interrupted
	return err
}
