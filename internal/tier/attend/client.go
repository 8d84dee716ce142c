// Package attend stays with a process in a box or a guest, so that it seems to run where
// its caller is: it gets the caller's streams, a terminal like the caller's, and its signals.
//
// The Client is the caller's side. If the Client is in another process than the one that
// holds the box, that one accepts it as a Caller and passes the conversation on.
package attend

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/terminal"
	"github.com/postern/postern/internal/sys/cure"
)

// StatusInterrupted is the status of a process that Ctrl-C ended.
const StatusInterrupted = 128 + int(unix.SIGINT)

// Client attends one process from this one's standard streams.
type Client struct {
	// Signals comes from CatchSignals, and has been given to CatchJobControl.
	Signals chan os.Signal
	Stderr  io.Writer
	// Started is called once the process runs, with the terminal or nil. It may be nil.
	Started func(tty *terminal.Terminal)
	// Suspending is called when this process is to stop with the other one, and must call suspend. It may be nil.
	Suspending func(suspend func())
	// SharesTerminal is for a process that stands in for an ordinary child. See terminal.DetectShared.
	SharesTerminal bool
}

// Outcome says how a process ended.
type Outcome struct {
	Status int
	// Signal is the one that ended it, or 0.
	Signal syscall.Signal
	// Interrupted is set if Ctrl-C ended it. The caller should end with PassOnInterrupt.
	Interrupted bool
	// LeftInput is set if it did not read all that was typed on a shared terminal.
	LeftInput bool
}

// Attend starts a task as the process, and returns when that has ended. The task gets this process's
// descriptors under their own numbers: each Extra one and each standard stream that is not on the terminal.
// If the command cannot be run, Attend prints why and returns no error. When ctx ends, the process is killed.
func (c Client) Attend(ctx context.Context, process boxinit.Process, task boxinit.Task) (Outcome, error) {
	tty := c.detectTerminal(task.Extra)
	if tty != nil {
		task.Terminal = tty.Request()
		task.Extra = slices.DeleteFunc(slices.Clone(task.Extra), func(fd int) bool { return slices.Contains(task.Terminal.Extra, fd) })
	}
	master, err := process.Start(task, task.Inherited())
	if refused, ok := errors.AsType[*boxinit.NotStartedError](err); ok {
		c.explain(refused.Reason)
		return Outcome{Status: refused.Status}, nil
	}
	if err != nil {
		return Outcome{}, err
	}
	if tty != nil {
		tty.Attach(master, process.Resize)
	}
	if c.Started != nil {
		c.Started(tty)
	}
	stopKilling := context.AfterFunc(ctx, func() { process.Signal(unix.SIGKILL) })
	defer stopKilling()
	a := &attendance{process: process, tty: tty, signals: c.Signals, suspending: c.Suspending}
	if a.suspending == nil {
		a.suspending = func(suspend func()) { suspend() }
	}
	err = a.wait()
	if c.SharesTerminal {
		a.sentInterrupt = false // the rest of the job has had that one too
	}
	outcome := Outcome{Status: a.last.Status, Signal: a.last.Signal, Interrupted: a.wasInterrupted()}
	if tty != nil {
		outcome.LeftInput = c.SharesTerminal && tty.HasUnreadInput()
		tty.Close()
	}
	c.explain(a.last.Error)
	return outcome, err
}

func (c Client) detectTerminal(extra []int) *terminal.Terminal {
	if c.SharesTerminal {
		return terminal.DetectShared(c.Stderr, extra)
	}
	return terminal.Detect(c.Stderr)
}

// explain prints a report's message, with its cures on the lines after it.
func (c Client) explain(message string) {
	if message != "" {
		cure.Print(c.Stderr, errors.New(message))
	}
}

// attendance is a Client's stay with a process that has started.
type attendance struct {
	process    boxinit.Process
	tty        *terminal.Terminal // may be nil
	signals    chan os.Signal
	suspending func(suspend func())

	sentInterrupt, sentStop bool
	// last is the report of the process's end.
	last boxinit.Report
}

// wait passes signals in, and follows the process as it stops and ends.
func (a *attendance) wait() error {
	stopped := make(chan struct{})
	ended := make(chan error)
	go func() { ended <- a.follow(stopped) }()
	for {
		select {
		case caught := <-a.signals:
			sig, _ := caught.(syscall.Signal)
			a.passOn(sig)
		case <-stopped:
			a.stopToo()
		case err := <-ended:
			return err
		}
	}
}

func (a *attendance) passOn(sig syscall.Signal) {
	if sig == unix.SIGWINCH && a.tty != nil {
		a.tty.Resize()
		return
	}
	a.sentInterrupt = a.sentInterrupt || sig == unix.SIGINT
	a.sentStop = a.sentStop || sig == unix.SIGTSTP
	a.process.Signal(sig)
}

// stopToo stops this process as the other one stopped. Without a
// terminal, a process that stops itself must not stop its attendant.
func (a *attendance) stopToo() {
	stop := stopSelf
	if a.tty != nil && a.tty.TakeLastKey(unix.VSUSP) {
		stop = func() { stopJob(a.signals) }
	}
	if a.tty != nil {
		a.tty.Suspend(func() { a.suspending(stop) })
	} else if a.sentStop {
		a.suspending(stop)
	}
	a.sentStop = false
}

// follow tells of each stop of the process, and sets last when it has ended.
func (a *attendance) follow(stopped chan<- struct{}) error {
	for {
		report, err := a.process.Next()
		switch {
		case err != nil:
			return err
		case report.Kind == boxinit.Exited:
			a.last = report
			return nil
		case report.Kind == boxinit.Stopped:
			stopped <- struct{}{}
		case report.Kind == boxinit.ModeChanged && a.tty != nil:
			a.tty.SetInnerModes(report.LocalModes)
		}
	}
}

func (a *attendance) wasInterrupted() bool {
	if a.tty == nil || a.last.Status != StatusInterrupted {
		return false
	}
	return a.sentInterrupt || a.tty.TakeLastKey(unix.VINTR)
}
