package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/internal/tier/attend"
)

// This file is the run's side of `postern exec`. execclient.go is the command's.

// terminalVariables describe a terminal, so a process that has its own takes them from its caller.
var terminalVariables = []string{"TERM", "COLORTERM"}

// offerExec takes requests from now on. They wait until the task has started.
func (s *site) offerExec() {
	s.taskStarted = make(chan struct{})
	control.Exec.Handle(s.session.Control(), func(ctx context.Context, opening control.Opening[struct{}]) error {
		socket, err := opening.Accept()
		if err != nil {
			return err
		}
		if err := s.awaitTask(ctx, socket); err != nil {
			return err
		}
		caller, err := attend.Accept(socket)
		if err != nil {
			return err
		}
		caller.Finish(s.exec(ctx, caller))
		return nil
	})
}

// awaitTask tells the caller when the task has started. Until then the caller catches no signal, so Ctrl-C ends it.
func (s *site) awaitTask(ctx context.Context, socket wire.Socket) error {
	select {
	case <-s.taskStarted:
		return wire.New[struct{}, struct{}](socket).Send(struct{}{})
	case <-ctx.Done():
		return ctx.Err()
	}
}

// exec runs a caller's command to its end, and returns what the caller is told.
func (s *site) exec(ctx context.Context, caller *attend.Caller) (int, error) {
	if err := checkDescriptors(caller.Inherited); err != nil {
		return session.StatusFailed, err
	}
	if s.session.Stopping().Err() != nil {
		return session.StatusFailed, errors.New("the run is ending")
	}
	hitsBefore := s.caps.hits() // NewProcess already forks
	process, err := s.starter().NewProcess()
	if err != nil {
		return session.StatusFailed, errors.New("the run's task has ended, and its box with it")
	}
	defer process.Close()
	task := execTask(s.plan.Task, caller.Asked)
	recordEnd, err := s.recordExec(task)
	if err != nil {
		return session.StatusFailed, err
	}
	status, err := runForCaller(caller, process, task)
	recordEnd(status)
	if status != 0 {
		err = errors.Join(s.caps.explainSince(hitsBefore), err)
	}
	return status, err
}

func runForCaller(caller *attend.Caller, process boxinit.Process, task boxinit.Task) (int, error) {
	err := caller.Start(process, task)
	if refused, ok := errors.AsType[*boxinit.NotStartedError](err); ok {
		return refused.Status, err
	}
	if err != nil {
		return session.StatusFailed, err
	}
	return caller.Wait(unix.SIGHUP) // as when a terminal is closed
}

// checkDescriptors refuses what would give the box more than a stream.
func checkDescriptors(files []*os.File) error {
	for _, file := range files {
		if term.IsTerminal(int(file.Fd())) {
			return errors.New("a terminal of the host's is never handed into a box")
		}
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return cure.With(errors.New("a standard stream is a folder, through which the task could reach the host's files"),
				"Redirect it from a file or a pipe")
		}
	}
	return nil
}

// execTask returns the asked command with the environment of the run's own task.
func execTask(own, asked boxinit.Task) boxinit.Task {
	task := boxinit.Task{Command: asked.Command, Env: own.Env, Dir: own.Dir}
	if len(task.Command) == 0 {
		task.Command = []wire.Text{cmp.Or(variable(own.Env, "SHELL"), "/bin/sh")}
	}
	if hostpath.Within(string(asked.Dir), string(own.Dir)) {
		task.Dir = asked.Dir
		task.Env = withVariable(task.Env, "PWD", asked.Dir)
	}
	if asked.Terminal != nil {
		for _, name := range terminalVariables {
			task.Env = withVariable(task.Env, name, variable(asked.Env, name))
		}
	}
	return task
}

func variable(env []wire.Text, name string) wire.Text {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(string(entry), name+"="); ok {
			return wire.Text(value)
		}
	}
	return ""
}

// withVariable returns a copy of env. An empty value removes the variable.
func withVariable(env []wire.Text, name string, value wire.Text) []wire.Text {
	env = slices.DeleteFunc(slices.Clone(env), func(entry wire.Text) bool { return strings.HasPrefix(string(entry), name+"=") })
	if value == "" {
		return env
	}
	return append(env, wire.Text(name)+"="+value)
}

// recordExec writes a process into the record before it starts.
func (s *site) recordExec(task boxinit.Task) (recordEnd func(status int), err error) {
	index := -1
	err = s.session.Record.Update(func(run *record.Run) {
		if len(run.Execs) == record.MaxExecs {
			run.MoreExecs++
			return
		}
		index = len(run.Execs)
		run.Execs = append(run.Execs, record.Exec{Command: wire.Convert[string](task.Command), Started: record.Now()})
	})
	if err != nil {
		return nil, fmt.Errorf("cannot record the process: %w", err)
	}
	return func(status int) {
		if index < 0 {
			return
		}
		// A failure to write reaches the session through the record.
		_ = s.session.Record.Update(func(run *record.Run) {
			run.Execs[index].Finished = record.Now()
			run.Execs[index].ExitStatus = &status
		})
	}, nil
}
