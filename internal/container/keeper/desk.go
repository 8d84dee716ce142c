package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

const (
	requestTimeout = 10 * time.Second
	// leaveTimeout is how long a supervisor has to finish its record and let go.
	leaveTimeout = 15 * time.Second
	// busyTimeout lets the keeper notice that the last supervisor was killed just now.
	busyTimeout = time.Second
)

// visit is one request, with the files that came with it.
type visit struct {
	request
	files []*os.File
	conn  *wire.Conn[Report, request]
}

// admit sends the requests that arrive at listener to the channel it returns.
func admit(listener *net.UnixListener) <-chan visit {
	visits := make(chan visit)
	go func() {
		for socket := range localsocket.Each(listener) {
			if localsocket.CheckSameUser(socket) != nil {
				socket.Close()
				continue
			}
			go receive(socket, visits)
		}
	}()
	return visits
}

func receive(socket *net.UnixConn, visits chan<- visit) {
	v := visit{conn: wire.New[Report, request](socket)}
	err := socket.SetReadDeadline(time.Now().Add(requestTimeout))
	if err == nil {
		v.request, v.files, err = v.conn.Receive()
	}
	if err == nil && v.V != version {
		err = cure.With(fmt.Errorf("its keeper speaks version %d of the protocol, and this Postern version %d", version, v.V),
			"Restart the container")
	}
	if err != nil {
		v.finish(err)
		return
	}
	visits <- v
}

// finish answers a visit that gets no loan.
func (v visit) finish(err error) {
	var report Report
	if err != nil {
		report.Error = cure.Explain(err)
	}
	_ = v.conn.Send(report) // nobody else to tell
	wire.CloseAll(v.files)
	v.conn.Close()
}

// desk lends a namespace's sockets to one supervisor at a time. They are made
// afresh for each, so in between connections are refused instead of left waiting.
type desk struct {
	// enter calls a function on a thread in the namespace.
	enter     func(func() error) error
	outside   *netns.Namespace
	addresses *os.File

	// These are the latest loan's.
	conn     *wire.Conn[Report, request]
	socket   *net.UnixConn
	returned chan struct{}
}

func newDesk(enter func(func() error) error, outside *netns.Namespace) (*desk, error) {
	fd, err := unix.MemfdCreate("postern-addresses", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return &desk{enter: enter, outside: outside, addresses: os.NewFile(uintptr(fd), "addresses")}, nil
}

// free reports whether nobody has the sockets, or gives them back within wait.
func (d *desk) free(wait time.Duration) bool {
	if d.returned == nil {
		return true
	}
	select {
	case <-d.returned:
		d.returned = nil
		return true
	case <-time.After(wait):
		return false
	}
}

// lend answers a visit with report and serves it in the background. The desk
// must be free. After an error the visit is still the caller's to finish.
func (d *desk) lend(v visit, report Report) error {
	conn, err := net.FileConn(v.files[0])
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return errors.Join(errors.New("the request came without a socket"), err)
	}
	v.files[0].Close()
	installed, returned := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(returned)
		defer socket.Close()
		installed <- d.enter(func() error {
			holder, err := netns.InstallInContainer()
			if err != nil {
				return err
			}
			defer v.conn.Close()
			defer holder.Close()
			holder.Outside = d.outside
			installed <- nil
			// However these end, the supervisor is gone.
			if v.conn.Send(report, int(d.addresses.Fd())) == nil {
				_ = holder.Serve(socket)
			}
			return nil
		})
	}()
	if err := <-installed; err != nil {
		return err
	}
	d.conn, d.socket, d.returned = v.conn, socket, returned
	return nil
}

// tell sends a report to the supervisor, if there is one.
func (d *desk) tell(report Report) {
	if d.returned != nil {
		_ = d.conn.Send(report) // it may have left
	}
}

// recall returns once the desk is free.
func (d *desk) recall(why End) {
	d.tell(Report{End: why})
	if !d.free(leaveTimeout) {
		d.socket.Close()
		d.free(leaveTimeout)
	}
}
