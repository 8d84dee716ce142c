package attend

import (
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/tier"
)

// CatchSignals queues the signals that a Client passes on. It does so for the rest
// of the process's life, so that none ends Postern before its record is finished.
func CatchSignals() chan os.Signal {
	caught := make(chan os.Signal, 32)
	signal.Notify(caught, tier.NotIgnored(
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH,
	)...)
	tier.SurviveClosedStderr()
	return caught
}

// CatchJobControl adds the signals that stop and continue a job. It must wait until a box's helper has
// started: Go cannot tell whether they are ignored, and once it catches them, no child inherits that.
func CatchJobControl(caught chan os.Signal) { signal.Notify(caught, unix.SIGTSTP, unix.SIGCONT) }

// stopSelf stops this process, so that the user's shell gets its prompt
// back. The SIGCONT that wakes it is passed on like any other signal.
func stopSelf() { stopAfter(func() {}) }

// stopJob gives the whole job the Ctrl-Z that only the box got. The
// user's shell may be waiting for a script or a make above this process.
func stopJob(caught chan os.Signal) {
	stopAfter(func() {
		signal.Ignore(unix.SIGTSTP)
		_ = unix.Kill(0, unix.SIGTSTP) // this process is in the group, so it cannot fail
		signal.Notify(caught, unix.SIGTSTP)
	})
}

// stopAfter does not stop if the job has been continued while first ran.
func stopAfter(first func()) {
	woken := make(chan os.Signal, 1)
	signal.Notify(woken, unix.SIGCONT)
	defer signal.Stop(woken)
	first()
	if len(woken) == 0 && unix.Kill(os.Getpid(), unix.SIGSTOP) == nil {
		<-woken
	}
}

// PassOnInterrupt gives the job the Ctrl-C that only the box got, and dies of
// it: a shell leaves a loop or a script only then. A session's leader has no such caller.
func PassOnInterrupt() {
	if leader, _ := unix.Getsid(0); leader == os.Getpid() {
		return
	}
	signal.Reset(unix.SIGINT)
	if unix.Kill(0, unix.SIGINT) == nil {
		time.Sleep(time.Second) // for the signal to arrive, unless it is ignored
	}
}
