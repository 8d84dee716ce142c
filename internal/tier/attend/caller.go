package attend

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/wire"
)

// Caller is a Client in another process, which has given boxinit.Converse the other end of a socket.
type Caller struct {
	// Asked is the task that the caller wants. It has only the authority that the caller has.
	Asked boxinit.Task
	// Inherited holds the caller's descriptor for each of Asked.Inherited, until the process has started.
	Inherited []*os.File

	conn    *wire.Conn[boxinit.Report, boxinit.Order]
	process boxinit.Process
	// last is the report of the process's end.
	last boxinit.Report
}

// Accept reads what a caller wants to start. Finish must be called, and the socket stays its owner's to close.
func Accept(socket wire.Socket) (*Caller, error) {
	conn := wire.New[boxinit.Report, boxinit.Order](socket)
	order, files, err := conn.Receive()
	if err == nil {
		err = order.CheckStart(len(files))
	}
	if err != nil {
		wire.CloseAll(files)
		return nil, err
	}
	return &Caller{Asked: *order.Start, Inherited: files, conn: conn}, nil
}

// Start starts a task as the process, with the caller's descriptors and terminal.
func (c *Caller) Start(process boxinit.Process, task boxinit.Task) error {
	defer wire.CloseAll(c.Inherited) // a pipe's reader sees its end only when these copies are gone
	task.Terminal = c.Asked.Terminal
	task.Extra = c.Asked.Extra
	master, err := process.Start(task, descriptorsOf(c.Inherited...))
	if err != nil {
		return err
	}
	c.process = process
	var passed []int
	if master != nil {
		defer master.Close()
		passed = descriptorsOf(master)
	}
	_ = c.conn.Send(boxinit.Report{Kind: boxinit.Started}, passed...) // Wait notices a lost caller
	return nil
}

// descriptorsOf leaves the files' modes as they are, which their Fd method may not.
func descriptorsOf(files ...*os.File) []int {
	var fds []int
	for _, file := range files {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) })
		}
	}
	return fds
}

// Wait passes the conversation on in both directions, and returns the process's
// status. If the caller goes first, the process gets the signal whenLost.
func (c *Caller) Wait(whenLost syscall.Signal) (int, error) {
	go c.passOrders(whenLost)
	for {
		report, err := c.process.Next()
		if err != nil || report.Kind == boxinit.Exited {
			c.last = report
			return report.Status, err
		}
		_ = c.conn.Send(boxinit.Report{Kind: report.Kind, LocalModes: report.LocalModes}) // passOrders notices a lost caller
	}
}

// Left is the Left of the process's last report.
func (c *Caller) Left() []string { return c.last.Left }

func (c *Caller) passOrders(whenLost syscall.Signal) {
	for {
		order, files, err := c.conn.Receive()
		wire.CloseAll(files)
		switch {
		case err != nil:
			c.process.Signal(whenLost)
			c.process.Signal(unix.SIGCONT)
			return
		case order.Resize != nil:
			c.process.Resize(*order.Resize)
		default:
			c.process.Signal(order.Signal)
		}
	}
}

// Finish gives the caller the status to exit with, and the error to print, which
// may be nil. For a command that could not be run, the error's own status holds.
func (c *Caller) Finish(status int, failure error) {
	wire.CloseAll(c.Inherited)
	report := boxinit.Report{Kind: boxinit.Exited, Status: status, Signal: c.last.Signal, Error: c.last.Error}
	if failure != nil {
		report.Error = cure.Explain(failure)
	}
	if refused, ok := errors.AsType[*boxinit.NotStartedError](failure); ok {
		report.Status = refused.Status
	}
	_ = c.conn.Send(report) // the caller may have gone
}
