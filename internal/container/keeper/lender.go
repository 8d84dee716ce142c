package keeper

import (
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/wire"
)

const (
	// leaveTimeout is how long a supervisor has to finish its record and close its Lease.
	leaveTimeout = 15 * time.Second
	// busyTimeout lets the keeper notice that the last supervisor was killed just now.
	busyTimeout = time.Second
)

// socketHolder is a *netns.Holder.
type socketHolder interface {
	Serve(wire.Socket) error
	Close()
}

// lender gives a namespace's sockets to one supervisor at a time. They are made
// afresh for each, so that connections in between are refused and not left waiting.
// A lender is not safe for concurrent use.
type lender struct {
	// enter calls a function on a thread in the namespace.
	enter func(func() error) error
	// install makes the sockets, on such a thread.
	install func() (socketHolder, error)
	// addresses is the address map, which each supervisor hands on to the next.
	addresses *os.File
	// current is nil while the sockets are not lent.
	current *loan
}

// loan is the keeper's end of a Lease.
type loan struct {
	reports      *wire.Conn[Report, request]
	holderSocket net.Conn
	// ended is closed once the supervisor has gone and the sockets are closed.
	ended chan struct{}
}

// newLender takes the namespace that has the container's links, or nil if it never had any.
func newLender(enter func(func() error) error, outside *netns.Namespace) (*lender, error) {
	fd, err := unix.MemfdCreate("postern-addresses", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	install := func() (socketHolder, error) { return netns.InstallInContainer(outside) }
	return &lender{enter: enter, install: install, addresses: os.NewFile(uintptr(fd), "addresses")}, nil
}

// awaitIdle reports whether nobody has the sockets, or gives them back within the timeout.
func (l *lender) awaitIdle(timeout time.Duration) bool {
	if l.current == nil {
		return true
	}
	select {
	case <-l.current.ended:
		l.current = nil
		return true
	case <-time.After(timeout):
		return false
	}
}

// lend answers a call with first, and serves the call's socket in the background.
// The lender must be idle. After an error, the caller must still finish the call.
func (l *lender) lend(c *call, first Report) error {
	socket, err := c.holderSocket()
	if err != nil {
		return err
	}
	c.files[0].Close()
	next := &loan{reports: c.conn, holderSocket: socket, ended: make(chan struct{})}
	// It gets nil once the call is answered, or else why it was not.
	answered := make(chan error, 1)
	serve := func() error {
		holder, err := l.install()
		if err != nil {
			return err
		}
		defer c.conn.Close()
		defer holder.Close()
		// The answer leaves before lend returns, so that no later Report can overtake it.
		err = c.conn.Send(first, int(l.addresses.Fd()))
		answered <- nil
		if err == nil {
			_ = holder.Serve(socket) // However this ends, the supervisor is gone.
		}
		return nil
	}
	go func() {
		defer close(next.ended)
		defer socket.Close()
		if err := l.enter(serve); err != nil {
			answered <- err
		}
	}()
	if err := <-answered; err != nil {
		return err
	}
	l.current = next
	return nil
}

// notify sends a Report to the supervisor, if there is one.
func (l *lender) notify(report Report) {
	if l.current != nil {
		_ = l.current.reports.Send(report) // It may have left.
	}
}

// endLease asks the supervisor to close its Lease, and cuts it off if it does not.
func (l *lender) endLease(why End) {
	l.notify(Report{End: why})
	if !l.awaitIdle(leaveTimeout) {
		l.current.holderSocket.Close()
		l.awaitIdle(leaveTimeout)
	}
}
