package boxinit

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

// Process is one process in a box or a guest, as seen from outside. Start comes
// first. Signal, Resize and Close may be called while Next waits.
type Process interface {
	// Start takes one descriptor for each of task.Inherited, which stay the caller's. If the task
	// has a Terminal, it returns the master. That may also be a non-blocking stream, to which all
	// output is written before Exited. The error is a *NotStartedError if the box is sound.
	Start(task Task, descriptors []int) (master *os.File, err error)
	Signal(sig syscall.Signal)
	Resize(size unix.Winsize)
	// Next waits for Stopped, ModeChanged or Exited.
	Next() (Report, error)
	// Close ends the conversation, and leaves the process as it is.
	Close()
}

// Starter is a box or a guest.
type Starter interface {
	// MainProcess returns the one process with whose end all others are killed.
	MainProcess() (Process, error)
	// NewProcess returns one more process, in a session of its own.
	NewProcess() (Process, error)
	// Signal sends a signal to every process.
	Signal(sig syscall.Signal)
}

// NotStartedError says why a command could not be run. Reason may be a task's text.
type NotStartedError struct {
	Status int
	Reason string
}

func (e *NotStartedError) Error() string { return e.Reason }

// Conversation is the Process at the other end of a socket.
type Conversation struct {
	conn *wire.Conn[Order, Report]
	lost Lost
}

// Lost gets the cause for which a conversation broke, and says how the process has ended.
type Lost func(cause error) (Report, error)

// TakeForKilled is the Lost of any process but the main one. Such a process dies with its leader.
func TakeForKilled(error) (Report, error) {
	const why = "the process was killed, as all are when their box ends or has no room left for them"
	return Report{Kind: Exited, Status: 128 + int(unix.SIGKILL), Signal: unix.SIGKILL, Error: why}, nil
}

// Open asks init for a new conversation. cgroup may be nil.
func Open(init *wire.Conn[Request, Report], opening Opening, cgroup *os.File, lost Lost) (*Conversation, error) {
	ours, theirs, err := localsocket.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	fds := []int{int(theirs.Fd())}
	_ = unix.SetNonblock(fds[0], true) // so that a read takes no thread of init's; it cannot fail on a fresh socket
	if cgroup != nil {
		fds = append(fds, int(cgroup.Fd()))
	}
	if err := init.Send(Request{Open: &opening}, fds...); err != nil {
		ours.Close()
		return nil, err
	}
	return Converse(ours, lost), nil
}

// Converse takes over a socket.
func Converse(socket wire.Socket, lost Lost) *Conversation {
	return &Conversation{conn: wire.New[Order, Report](socket), lost: lost}
}

// Start starts the process.
func (c *Conversation) Start(task Task, descriptors []int) (*os.File, error) {
	if len(descriptors) > wire.MaxFiles {
		return nil, fmt.Errorf("%d descriptors are open, and at most %d can be passed into a box", len(descriptors), wire.MaxFiles)
	}
	// A peer that has gone may have said why.
	if err := c.conn.Send(Order{Start: &task}, descriptors...); err != nil && !errors.Is(err, unix.EPIPE) {
		return nil, err
	}
	report, files, err := c.receive()
	isStarted := report.Kind == Started
	switch {
	case err != nil:
		return nil, err
	case isStarted && task.Terminal == nil && len(files) == 0:
		return nil, nil //nolint:nilnil // there is no terminal
	case isStarted && task.Terminal != nil && len(files) == 1:
		return files[0], nil
	}
	wire.CloseAll(files)
	if report.Kind == Exited {
		return nil, &NotStartedError{Status: report.Status, Reason: report.Error}
	}
	return nil, fmt.Errorf("the box reported %.20q where %q was due", report.Kind, Started)
}

// Next waits for the next report.
func (c *Conversation) Next() (Report, error) {
	report, files, err := c.receive()
	wire.CloseAll(files)
	return report, err
}

func (c *Conversation) receive() (Report, []*os.File, error) {
	report, files, err := c.conn.Receive()
	if err != nil {
		report, err = c.lost(err)
	}
	return report, files, err
}

// Signal passes a signal on. If the process is gone, Next says so.
func (c *Conversation) Signal(sig syscall.Signal) { _ = c.conn.Send(Order{Signal: sig}) }

// Resize sets the size of the process's terminal.
func (c *Conversation) Resize(size unix.Winsize) { _ = c.conn.Send(Order{Resize: &size}) }

// Close closes the socket.
func (c *Conversation) Close() { c.conn.Close() }
