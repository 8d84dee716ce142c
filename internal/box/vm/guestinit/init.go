// Package guestinit is process 1 of a guest. It loads the drivers, makes the host's shared files
// its root, sets up the network, and then starts processes with the code of a box's init.
//
// Nothing here confines the task. A task that takes init over has gained only the guest.
package guestinit

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/box/vm/mux"
	"github.com/postern/postern/internal/gateway/owner"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
)

// Role is the part that the binary plays in Main.
const Role reexec.Role = guest.InitRole

// Main runs init until the host has gone. The kernel panics when it returns, and the host shows what it printed.
func Main() error {
	if os.Getpid() != 1 || !inInitramfs() {
		return reexec.ErrStartedByHand
	}
	port, err := boot()
	if err != nil {
		return err
	}
	if _, err := io.WriteString(port, guest.Greeting); err != nil {
		return err
	}
	s := &server{taskStarted: make(chan struct{})}
	session := mux.Guest(port, s.answer)
	<-session.Done()
	return session.Err()
}

// server answers the host's calls. Setup sets its fields, and the host makes no other call before that has been answered.
type server struct {
	setup guest.Setup
	clock clock
	owner *owner.Finder
	agent *net.UnixListener
	// disk is nil unless the task is root.
	disk *diskWatch
	// boxinit leads to the goroutine that starts and reaps the processes.
	boxinit *wire.Conn[boxinit.Request, boxinit.Report]
	// taskStarted is closed once the main process has been tried. The host does not wait for that, so its later calls do.
	taskStarted chan struct{}
	// terminated is set once every process has had SIGTERM.
	terminated atomic.Bool
	// relayed maps the source of each connection that init has made for a program to that program's own event.Flow.
	relayed sync.Map
}

func (s *server) answer(group []*mux.Stream) {
	control := group[0]
	defer control.Close()
	call, err := guest.Receive[guest.Call](control, guest.MaxCall)
	var reply guest.Reply
	switch {
	case err != nil:
	case call.Start != nil:
		s.runProcess(*call.Start, group)
		return
	case call.AcceptAgent:
		s.acceptAgent(control)
		return
	case call.Setup != nil:
		err = s.setUp(*call.Setup)
		reply.Release = kernelRelease()
	case call.Find != nil:
		reply.Process = s.find(*call.Find)
	case call.LocalhostPort != 0:
		err = s.relayLocalhost(call.LocalhostPort)
	case call.Signal != 0:
		err = s.signalAll(call.Signal)
	default:
		s.clock.advance(call.Beat)
	}
	if err != nil {
		reply.Error = cure.Explain(err)
	}
	send(control, reply)
}

// send keeps a reply within the host's limit, even if JSON spells out each byte of its error.
func send(control *mux.Stream, reply guest.Reply) {
	reply.Error = safetext.Clip(reply.Error, guest.MaxReply/8)
	_ = guest.Send(control, reply) // the host may have stopped listening
}

func (s *server) setUp(setup guest.Setup) error {
	s.setup = setup
	steps := []func() error{s.setUpKernel, s.mountRoot, s.setUpNetwork, s.listenAsAgent, s.becomeUser, s.startBoxinit}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) setUpKernel() (err error) {
	s.clock, err = startClock(s.setup.Time)
	const openFiles = 1 << 19
	return errors.Join(err,
		unix.Sethostname([]byte(s.setup.Hostname)),
		unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: openFiles, Max: openFiles}))
}

// becomeUser makes init what it is in a box: a process of the task's own user, which the task can neither read nor end.
func (s *server) becomeUser() error {
	unix.Umask(s.setup.Umask)
	if _, err := unix.Setsid(); err != nil {
		return os.NewSyscallError("setsid", err)
	}
	if s.setup.Root {
		return nil
	}
	if err := dropPrivileges(s.setup.UID, s.setup.GID); err != nil {
		return fmt.Errorf("become the user: %w", err)
	}
	return nil
}

func (s *server) startBoxinit() error {
	ours, theirs, err := localsocket.Pair()
	if err != nil {
		return err
	}
	s.boxinit = wire.New[boxinit.Request, boxinit.Report](ours)
	go func() {
		if err := boxinit.Serve(theirs); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}()
	return nil
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it cannot fail
	return unix.ByteSliceToString(name.Release[:])
}
