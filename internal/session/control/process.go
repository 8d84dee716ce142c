package control

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Stop asks a run to end. It returns at once, and the record shows when the run has ended.
var Stop = Operation[struct{}, struct{}]{Name: "stop", Purpose: "be stopped"}

// Exec starts another process in a run's box. The conversation is boxinit's,
// so a change to that protocol that an earlier run would misread needs a new name here.
var Exec = Conversation[struct{}]{Name: "exec", Purpose: "start another process"}

// FindSuspended returns the process of a run that cannot answer because it is
// suspended, as by Ctrl-Z. It reports false for any other run.
func FindSuspended(runID string) (pid int, suspended bool) {
	pid, err := listenerOf(runID)
	if err != nil {
		return 0, false
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // absent for another PID namespace's
	return pid, bytes.Contains(status, []byte("\nState:\tT"))
}

// listenerOf needs no answer from the run, since the kernel knows who listens.
func listenerOf(runID string) (int, error) {
	socket, err := dial(runID)
	if err != nil {
		return 0, err
	}
	defer socket.Close()
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) {
		peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(err, peerErr); err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}
