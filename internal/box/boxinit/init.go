package boxinit

import (
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
)

type conn = wire.Conn[Report, Request]

// Main runs init to its end. It returns as soon as the supervisor is gone,
// and the kernel then kills the rest of the box. In a child of init's, it runs a leader.
func Main() error {
	switch {
	case os.Getpid() == 1:
		return runInit()
	case os.Getppid() == 1 && leadsSession():
		return runLeader()
	}
	return reexec.ErrStartedByHand
}

func runInit() error {
	score, err := openOOMScore()
	if err != nil {
		return err
	}
	socket, err := takeControlSocket()
	if err != nil {
		return err
	}
	supervisor := wire.New[Report, Request](socket)
	if err := sayHello(supervisor); err != nil {
		return err
	}
	return serve(supervisor, score)
}

// Serve is init's loop without the hello, for a process 1 that is not a box's. It returns when the
// socket or the main process ends. The program must play Role too, and /proc must be mounted.
func Serve(socket *os.File) error {
	score, err := openOOMScore()
	if err != nil {
		return err
	}
	if err := becomeUndumpable(); err != nil {
		return err
	}
	return serve(wire.New[Report, Request](socket), score)
}

// becomeUndumpable keeps the task, which has the same uid, from this process's memory and descriptors.
func becomeUndumpable() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

func takeControlSocket() (*os.File, error) {
	if err := becomeUndumpable(); err != nil {
		return nil, err
	}
	if err := unix.CloseRange(ControlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("close_range: %w", err)
	}
	return wire.Inherit(ControlFD)
}

func sayHello(supervisor *conn) error {
	var fds []int
	for _, path := range []string{"/proc", "/proc/self/ns/mnt", "/proc/self/mountinfo"} {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("open %s: %w", path, err)
		}
		defer unix.Close(fd)
		fds = append(fds, fd)
	}
	return supervisor.Send(Report{Kind: Hello}, fds...)
}

// serve starts every process from its own goroutine, which listen relies on.
func serve(supervisor *conn, score oomScore) error {
	dropEndingSignals() // this takes a while, in which the supervisor is busy with the hello
	children := newChildren(score, supervisor)
	var observation Observation
	for {
		request, files, err := supervisor.Receive()
		if err != nil {
			return nil //nolint:nilerr // the supervisor's end is init's cue to end
		}
		switch {
		case request.Probe != nil:
			err = observation.probeNetwork(request.Probe)
		case request.Observe:
			err = sendObservation(supervisor, observation)
		case request.Listen != nil:
			err = listen(supervisor, request.Listen)
		case request.Open != nil:
			err = children.open(*request.Open, files)
		default:
			children.signal(request.Signal)
		}
		if err != nil {
			return err
		}
	}
}

func sendObservation(supervisor *conn, observation Observation) error {
	if err := observation.readConfinement(); err != nil {
		return err
	}
	return supervisor.Send(Report{Kind: Observed, Observation: observation})
}
