package boxinit

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/reexec"
)

// A session has one terminal, so each further process needs a session of its own. It cannot
// lead that session itself, because the kernel ignores Ctrl-Z in a job that has no parent
// in its session. A leader is that parent. It has no more rights than the task.

func leadsSession() bool {
	leader, _ := unix.Getsid(0) // a process always has a session
	return leader == os.Getpid()
}

// startLeader runs in init. The leader takes the conversation from its first Order on.
func startLeader(conversation *os.File, limited forker) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	attributes := &syscall.ProcAttr{
		Dir:   "/",
		Env:   []string{"GOMAXPROCS=1"},
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), conversation.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	}
	return limited(attributes.Sys, func() error {
		return os.NewSyscallError("start a process in the box", reexec.Fork(Name, Role, attributes))
	})
}

// runLeader starts one process, and stays until that has ended.
func runLeader() error {
	socket, err := takeControlSocket()
	if err != nil {
		return err
	}
	dropEndingSignals()
	p := newProcess(socket)
	if !p.start(dyingWithLeader) {
		return nil
	}
	go p.obey()
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(p.pid, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case status.Stopped():
			p.reportStop()
		default:
			takeForeground(p.terminal)
			p.end(exited(status))
			return nil
		}
	}
}

// takeForeground spares what the process has left running in its group, as a shell would. When
// a session's leader ends, the kernel sends SIGHUP to the foreground group. terminal may be nil.
func takeForeground(terminal *os.File) {
	if terminal == nil {
		return
	}
	signal.Ignore(unix.SIGTTOU)
	_ = unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCSPGRP, os.Getpid()) // fails only after a hangup
}

// dyingWithLeader makes true what a broken conversation is taken to mean: the process was killed.
func dyingWithLeader(attributes *syscall.SysProcAttr, fork func() error) error {
	attributes.Pdeathsig = unix.SIGKILL
	return fork()
}
