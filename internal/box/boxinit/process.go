package boxinit

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/wire"
)

// process is the box's end of a conversation. Init or a leader holds it, as the process's parent.
type process struct {
	conversation *wire.Conn[Report, Order]
	pid          int
	// terminal keeps the pseudo-terminal open while the process lives; it may be nil.
	terminal *os.File
	// windsDown is the Task's.
	windsDown bool
}

func newProcess(socket *os.File) *process {
	return &process{conversation: wire.New[Report, Order](socket)}
}

// obey carries out the orders that follow Start, until the conversation ends.
func (p *process) obey() {
	for {
		order, files, err := p.conversation.Receive()
		wire.CloseAll(files)
		switch {
		case err != nil:
			return
		case order.Resize != nil:
			p.resize(order.Resize)
		default:
			p.signal(order.Signal)
		}
	}
}

// resize does nothing if there is no terminal.
func (p *process) resize(size *unix.Winsize) {
	if raw, err := p.terminal.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
	}
}

func (p *process) reportStop() {
	_ = p.conversation.Send(Report{Kind: Stopped}) // nobody may be listening
}

// end sends the last report.
func (p *process) end(report Report) {
	p.terminal.Close()
	_ = p.conversation.Send(report) // nobody may be listening
	p.conversation.Close()
}

// exited returns the report of a process's end, with its status as a shell gives it.
func exited(status unix.WaitStatus) Report {
	if status.Signaled() {
		return Report{Kind: Exited, Status: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	return Report{Kind: Exited, Status: status.ExitStatus()}
}
