package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

var errGone = errors.New("the keeper has ended")

// Lease is a supervisor's use of a namespace.
type Lease struct {
	// Report is the keeper's first.
	Report
	Sockets *netns.Client
	// Addresses is for dnsguard.Pool.Remember. Its content lasts as long as the keeper.
	Addresses *os.File
	// Changes has the later Reports. It is closed when the keeper has ended or the Lease is closed.
	Changes <-chan Report

	conn   *wire.Conn[request, Report]
	closed chan struct{}
}

// checkPeer refuses a keeper of another user's.
func checkPeer(socket *net.UnixConn) error {
	err := localsocket.CheckSameUser(socket)
	if other, ok := errors.AsType[*localsocket.OtherUserError](err); ok {
		return cure.With(fmt.Errorf("its keeper is process %d of user %d", other.PID, other.UID),
			"Run Postern as that user")
	}
	return err
}

// ask sends a request and returns the answer. The error wraps errGone if there was none.
func ask(conn *wire.Conn[request, Report], req request, fds ...int) (Report, []*os.File, error) {
	req.Version = version
	if err := conn.Send(req, fds...); err != nil {
		return Report{}, nil, fmt.Errorf("%w: %w", errGone, err)
	}
	report, files, err := conn.Receive()
	if err != nil {
		return Report{}, nil, fmt.Errorf("%w: %w", errGone, err)
	}
	if report.Error != "" {
		wire.CloseAll(files)
		return Report{}, nil, errors.New(report.Error)
	}
	return report, files, nil
}

// borrow asks the keeper at the other end of socket for a Lease. It takes over
// socket, and sends fds along with the request.
func borrow(socket *net.UnixConn, ports Ports, fds ...int) (*Lease, error) {
	changes := make(chan Report)
	l := &Lease{Changes: changes, conn: wire.New[request, Report](socket), closed: make(chan struct{})}
	if err := l.begin(ports, fds); err != nil {
		l.Close()
		return nil, err
	}
	go l.receiveChanges(changes)
	return l, nil
}

func (l *Lease) begin(ports Ports, fds []int) error {
	report, files, holder, err := askToServe(l.conn, ports, fds...)
	if err != nil {
		return err
	}
	if len(files) != 1 {
		wire.CloseAll(files)
		holder.Close()
		return errors.New("the keeper sent no address map")
	}
	l.Report = report
	l.Addresses = files[0]
	l.Sockets, err = netns.Connect(holder)
	return err
}

// askToServe is ask for verbServe. It also returns a socket that leads to the netns.Holder.
func askToServe(conn *wire.Conn[request, Report], ports Ports, fds ...int) (Report, []*os.File, *os.File, error) {
	clientEnd, holderEnd, err := localsocket.Pair()
	if err != nil {
		return Report{}, nil, nil, err
	}
	defer holderEnd.Close()
	fds = append([]int{int(holderEnd.Fd())}, fds...)
	report, files, err := ask(conn, request{Verb: verbServe, Ports: ports}, fds...)
	if err != nil {
		clientEnd.Close()
		return Report{}, nil, nil, err
	}
	return report, files, clientEnd, nil
}

func (l *Lease) receiveChanges(changes chan<- Report) {
	defer close(changes)
	for {
		report, files, err := l.conn.Receive()
		wire.CloseAll(files)
		if err != nil {
			return
		}
		select {
		case changes <- report:
		case <-l.closed:
			return
		}
	}
}

// Close ends the Lease. The namespace stays closed.
func (l *Lease) Close() {
	close(l.closed)
	if l.Sockets != nil {
		l.Sockets.Close()
	}
	l.Addresses.Close()
	l.conn.Close()
}
