package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/terminal"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
)

var forwardedSignals = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH,
}

// catchSignals queues signals for the rest of the process's life, so that none
// ends Postern before its record is finished.
func catchSignals() <-chan os.Signal {
	caught := make(chan os.Signal, 32)
	// What nohup and the like set to be ignored stays so.
	signal.Notify(caught, slices.DeleteFunc(slices.Clone(forwardedSignals), signal.Ignored)...)
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // a closed stderr is no reason to die
	return caught
}

const statusInterrupted = 128 + int(unix.SIGINT)

// ErrInterrupted says that Ctrl-C ended the task. The run is over and recorded.
var ErrInterrupted = errors.New("interrupted")

// checkStreams refuses a folder as a standard stream: it would be a way out of the box.
func checkStreams() error {
	for _, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil && info.IsDir() {
			return cure.With(fmt.Errorf("%s is a folder, through which the task could reach the host's files", stream.Name()),
				"Redirect it from a file or a pipe")
		}
	}
	return nil
}

// report is one result of box.Next.
type report struct {
	boxinit.Report
	err error
}

// attend starts the task and stays with it until no process of it is left.
func (r *run) attend(signals <-chan os.Signal) (int, error) {
	streams := []int{0, 1, 2}
	tty := terminal.Detect()
	if tty != nil {
		defer tty.Close()
		r.start.Terminal = tty.Request()
		streams = slices.DeleteFunc(streams, func(fd int) bool { return r.start.Terminal.Streams[fd] })
	}
	if err := r.box.Start(r.start, streams); err != nil {
		return 0, err
	}
	started, files, err := r.box.Next()
	if err != nil {
		return 0, err
	}
	if started.Kind == boxinit.Exited {
		fmt.Fprintln(r.Stderr, "postern:", safetext.EscapeLines(started.Error))
		return started.Status, nil
	}
	if tty != nil {
		tty.Attach(files[0])
		if !r.Quiet {
			r.notices.PrintWith(tty.Print)
		}
	}
	r.watcher.Go(r.watchGuards)
	return r.wait(tty, signals)
}

func (r *run) wait(tty *terminal.Terminal, signals <-chan os.Signal) (int, error) {
	reports := make(chan report)
	go func() {
		for more := true; more; {
			var next report
			next.Report, _, next.err = r.box.Next()
			more = next.err == nil && next.Kind != boxinit.Exited
			reports <- next
		}
	}()
	failed := r.Failed()
	// Without a terminal, a task that stops itself must not stop its supervisor.
	mayStop := tty != nil
	for {
		select {
		case <-failed:
			r.box.Signal(unix.SIGKILL)
			failed = nil
		case caught := <-signals:
			if sig, _ := caught.(syscall.Signal); sig == unix.SIGWINCH && tty != nil {
				tty.Resize()
			} else {
				mayStop = mayStop || sig == unix.SIGTSTP
				r.interrupted = r.interrupted || sig == unix.SIGINT
				r.box.Signal(sig)
			}
		case next := <-reports:
			if next.err != nil || next.Kind == boxinit.Exited {
				r.interrupted = tty != nil && (r.interrupted || tty.Interrupted()) && next.Status == statusInterrupted
				return next.Status, next.err
			}
			if mayStop {
				r.stopWithTask(tty)
				mayStop = tty != nil
			}
		}
	}
}

// stopWithTask stops Postern as the task stopped, so that the user's shell
// gets its prompt back. The SIGCONT that wakes it is passed on like any signal.
func (r *run) stopWithTask(tty *terminal.Terminal) {
	stop := func() {
		woken := make(chan os.Signal, 1)
		signal.Notify(woken, unix.SIGCONT)
		defer signal.Stop(woken)
		if err := unix.Kill(os.Getpid(), unix.SIGSTOP); err == nil {
			<-woken
		}
	}
	if tty == nil {
		stop()
	} else {
		tty.Suspend(stop)
	}
}
