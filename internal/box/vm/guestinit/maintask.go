package guestinit

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/vm/guest"
)

// lacksLeader reports whether a process is init's own child. The kernel lets no SIGTSTP stop a child of
// the real process 1, so a task on a terminal gets a leader, as other processes do. That costs time at the start.
func lacksLeader(start guest.Start) bool { return start.Main && start.Task.Terminal == nil }

func (s *server) signalAll(sig unix.Signal) error {
	<-s.taskStarted
	if sig == unix.SIGTERM {
		s.terminated.Store(true)
	}
	return s.boxinit.Send(boxinit.Request{Signal: sig})
}

// endOthers does after a task with a leader what boxinit does after its own child: it returns when no
// process is left. It kills them, unless they are acting on a SIGTERM.
func (s *server) endOthers() {
	const everyProcess = -1
	for hasChildren() {
		if !s.terminated.Load() {
			_ = unix.Kill(everyProcess, unix.SIGKILL) // fails if there is no other process
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// hasChildren leaves the reaping to boxinit.
func hasChildren() bool {
	err := unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	return !errors.Is(err, unix.ECHILD)
}
