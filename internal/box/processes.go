package box

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/headroom"
)

// MainProcess returns the process with whose end the box ends. A box has at most
// one. Init does nothing else until it is started, and it must be closed.
func (b *Box) MainProcess() (boxinit.Process, error) {
	lost := func(cause error) (boxinit.Report, error) { return boxinit.Report{}, b.explain(cause) }
	process, err := b.open(true, lost)
	if err != nil {
		return nil, b.explain(err)
	}
	return process, nil
}

// NewProcess returns one more process, in a session of its own. It must be closed.
func (b *Box) NewProcess() (boxinit.Process, error) { return b.open(false, boxinit.TakeForKilled) }

func (b *Box) open(isMain bool, lost boxinit.Lost) (boxinit.Process, error) {
	if !b.started.Swap(true) {
		headroom.MakeThreads(b.room.SupervisorThreads())
	}
	opening := boxinit.Opening{Main: isMain, Processes: b.room.TaskProcesses(), SpareThreads: b.room.IdleThreads()}
	conversation, err := boxinit.Open(b.init, opening, b.cgroup, lost)
	if err != nil {
		return nil, err
	}
	return conversation, nil
}

// Signal sends a signal to every process of the box but init. If the box is gone, it does nothing.
func (b *Box) Signal(sig syscall.Signal) { _ = b.init.Send(boxinit.Request{Signal: sig}) }

// Listen puts a seccomp filter on every process that is started later, and returns
// its listener. If the kernel refuses the filter, the box can still be used without it.
func (b *Box) Listen(filter []unix.SockFilter) (*os.File, error) {
	if err := b.init.Send(boxinit.Request{Listen: filter}); err != nil {
		return nil, b.explain(err)
	}
	report, files, err := b.expect(boxinit.Listening, 1)
	switch {
	case report.Error != "":
		return nil, errors.New(report.Error)
	case err != nil:
		return nil, b.explain(err)
	}
	return files[0], nil
}
