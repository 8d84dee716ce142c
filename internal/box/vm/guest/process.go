package guest

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/vm/mux"
	"github.com/postern/postern/internal/sys/safetext"
)

const (
	// killPatience is how long a guest may take to obey SIGKILL.
	killPatience = 5 * time.Second
	// maxOrders bounds the signals and resizes that wait for a guest to read them.
	maxOrders    = 64
	maxStatus    = 255
	maxSignal    = 64
	statusFailed = 125
)

var errNotKilled = errors.New("the guest did not end its task when it was told to")

// MainProcess returns the process with whose end the guest kills all others.
func (c *Client) MainProcess() (boxinit.Process, error) { return c.newProcess(true), nil }

// NewProcess returns one more process, in a session of its own.
func (c *Client) NewProcess() (boxinit.Process, error) { return c.newProcess(false), nil }

// Signal sends a signal to every process of the guest, and does not wait.
func (c *Client) Signal(sig syscall.Signal) {
	go c.ask(Call{Signal: sig}) //nolint:errcheck // Wait tells of a guest that is lost
	if sig == unix.SIGKILL {
		time.AfterFunc(killPatience, c.Abandon)
	}
}

// Abandon gives the guest up, and has each of its processes end as by SIGKILL. The caller must see that QEMU ends.
func (c *Client) Abandon() { c.session.Fail(errNotKilled) }

// IsGivenUp reports whether the conversation with the guest has ended.
func (c *Client) IsGivenUp() bool { return c.session.Err() != nil }

// process is a boxinit.Process in the guest.
type process struct {
	client *Client
	isMain bool
	orders chan boxinit.Order
	// over is closed when the process has ended, or its conversation has.
	over    chan struct{}
	setOver func()

	control *mux.Stream
	// lostOutput says why some of the process's output could not be written.
	lostOutput atomic.Pointer[error]
}

func (c *Client) newProcess(isMain bool) *process {
	p := &process{client: c, isMain: isMain, orders: make(chan boxinit.Order, maxOrders), over: make(chan struct{})}
	p.setOver = sync.OnceFunc(func() { close(p.over) })
	return p
}

// Start returns one end of a socket pair as the terminal's master. It waits for no answer, or a guest that gave
// none would run a task whose caps and guards had not begun. So it is Next that tells of a command that cannot be run.
func (p *process) Start(task boxinit.Task, descriptors []int) (*os.File, error) {
	if len(task.Extra) > 0 {
		return nil, &boxinit.NotStartedError{Status: statusFailed, Reason: "a guest can be given no descriptors but the standard streams"}
	}
	files, err := duplicate(task.Inherited(), descriptors)
	if err != nil {
		return nil, err
	}
	start := &Start{Task: task, Main: p.isMain, OneOutput: files.haveOneOutput()}
	group, err := p.client.call(Call{Start: start}, ProcessStreams)
	if err != nil {
		files.close()
		return nil, err
	}
	p.control = group[ControlStream]
	go p.sendOrders()
	p.relayStreams(files, group[StdinStream:])
	if task.Terminal == nil {
		return nil, group[TerminalStream].Close()
	}
	return relayTerminal(group[TerminalStream])
}

// Next gives Exited only after the guest has seen all of the process's output written.
func (p *process) Next() (boxinit.Report, error) {
	report, err := p.receive()
	// A guest that is given up may have left many stops unread, and each would suspend Postern.
	for err == nil && report.Kind != boxinit.Exited && p.client.IsGivenUp() {
		report, err = p.receive()
	}
	if lost := p.lostOutput.Load(); lost != nil && report.Kind == boxinit.Exited {
		return boxinit.Report{Kind: boxinit.Exited, Status: statusFailed, Error: "the task's output is incomplete: " + (*lost).Error()}, nil
	}
	return report, err
}

func (p *process) receive() (boxinit.Report, error) {
	reply, err := p.client.receive(p.control)
	if errors.Is(err, errNotKilled) { // the guest is given up, and that does kill the process
		return boxinit.Report{Kind: boxinit.Exited, Status: 128 + int(unix.SIGKILL), Signal: unix.SIGKILL}, nil
	}
	if err != nil {
		return boxinit.Report{}, err
	}
	report, err := reply.report()
	if err != nil {
		return boxinit.Report{}, p.client.fail(err)
	}
	if report.Kind == boxinit.Exited {
		p.setOver()
	}
	return report, nil
}

// report returns a Reply as the Report of a process, if it can be one.
func (r Reply) report() (boxinit.Report, error) {
	switch r.Kind {
	case boxinit.Stopped, boxinit.ModeChanged:
		return boxinit.Report{Kind: r.Kind, LocalModes: r.LocalModes}, nil
	case boxinit.Exited:
		if r.Status >= 0 && r.Status <= maxStatus && r.Signal >= 0 && r.Signal <= maxSignal {
			return boxinit.Report{Kind: r.Kind, Status: r.Status, Signal: r.Signal, Error: safetext.EscapeLines(r.Error)}, nil
		}
	}
	return boxinit.Report{}, fmt.Errorf("%w: an impossible report on a process", mux.ErrMalformed)
}

// Signal never waits, and the guest may not obey.
func (p *process) Signal(sig syscall.Signal) { p.order(boxinit.Order{Signal: sig}) }

func (p *process) Resize(size unix.Winsize) { p.order(boxinit.Order{Resize: &size}) }

func (p *process) order(order boxinit.Order) {
	select {
	case p.orders <- order:
	default: // the guest has stopped reading
	}
}

func (p *process) sendOrders() {
	defer p.control.Close()
	for {
		select {
		case order := <-p.orders:
			_ = Send(p.control, order) // Next notices a lost guest
		case <-p.over:
			for len(p.orders) > 0 { // a last signal may come just before Close
				_ = Send(p.control, <-p.orders)
			}
			return
		}
	}
}

func (p *process) Close() { p.setOver() }
