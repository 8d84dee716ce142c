// Package keeper is the process that stays with a container's network
// namespace while supervisors come and go, and the supervisor's end of it.
//
// For attach, the keeper is started on demand and holds the container's links;
// they would vanish with a supervisor that was killed. For a sidecar, it is the
// service that owns the namespace. Either lends the namespace's sockets to one
// supervisor at a time. It decides nothing and reads no policy.
package keeper

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

// version is the protocol's. A keeper may be older than the supervisor that finds it.
const version = 1

type verb string

const (
	// verbServe comes with a socket for the netns.Holder and, for attach, a pidfd.
	verbServe  verb = "serve"
	verbDetach verb = "detach"
	// verbDrop comes with the addresses of links that the engine has disconnected.
	verbDrop verb = "drop"
)

type request struct {
	V     int          `json:"v"`
	Verb  verb         `json:"verb"`
	Ports Ports        `json:"ports,omitzero"`
	Addrs []netip.Addr `json:"addrs,omitempty"`
}

// Ports are those that an engine forwards to a container.
type Ports struct {
	TCP []uint16 `json:"tcp,omitempty"`
	UDP []uint16 `json:"udp,omitempty"`
}

// Report is what a keeper says. The first answers the request, with the
// address map for verbServe; later ones tell of changes.
type Report struct {
	Error string `json:"error,omitempty"`
	// Closed is when this request closed the container; zero if it was closed already.
	Closed time.Time `json:"closed,omitzero"`
	// Links are the ones held. LinksLost says that an earlier keeper died with them.
	Links     []string `json:"links,omitempty"`
	LinksLost bool     `json:"links_lost,omitempty"`
	// Hostname and Search are a sidecar's, which the engine gives the task too.
	Hostname string   `json:"hostname,omitempty"`
	Search   []string `json:"search,omitempty"`
	// End asks the supervisor to close its Lease.
	End End `json:"end,omitempty"`
}

// End is why a Lease is over.
type End string

// The ends.
const (
	Stopped  End = "stopped"
	Detached End = "detached"
)

var errGone = errors.New("the keeper has ended")

// Lease is a supervisor's use of a namespace.
type Lease struct {
	Report
	Sockets *netns.Client
	// Addresses is for dnsguard.Pool.Remember. It lasts as long as the keeper.
	Addresses *os.File
	// Changes is closed when the keeper has ended or the Lease is closed.
	Changes <-chan Report

	conn   *wire.Conn[request, Report]
	closed chan struct{}
}

func ask(conn *wire.Conn[request, Report], req request, fds ...int) (Report, []*os.File, error) {
	req.V = version
	if err := conn.Send(req, fds...); err != nil {
		return Report{}, nil, fmt.Errorf("%w: %w", errGone, err)
	}
	report, files, err := conn.Receive()
	if err != nil {
		return report, nil, fmt.Errorf("%w: %w", errGone, err)
	}
	if report.Error != "" {
		wire.CloseAll(files)
		return report, nil, errors.New(report.Error)
	}
	return report, files, nil
}

// borrow takes over socket.
func borrow(socket *net.UnixConn, ports Ports, fds ...int) (_ *Lease, err error) {
	l := &Lease{conn: wire.New[request, Report](socket), closed: make(chan struct{})}
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	ours, theirs, err := localsocket.Pair()
	if err != nil {
		return nil, err
	}
	var files []*os.File
	l.Report, files, err = ask(l.conn, request{Verb: verbServe, Ports: ports}, append([]int{int(theirs.Fd())}, fds...)...)
	theirs.Close()
	if err == nil && len(files) != 1 {
		wire.CloseAll(files)
		err = errors.New("the keeper sent no address map")
	}
	if err != nil {
		ours.Close()
		return nil, err
	}
	l.Addresses = files[0]
	if l.Sockets, err = netns.Connect(ours); err != nil {
		return nil, err
	}
	changes := make(chan Report)
	l.Changes = changes
	go l.listen(changes)
	return l, nil
}

func (l *Lease) listen(changes chan<- Report) {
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

// checkPeer refuses a keeper of another user's.
func checkPeer(socket *net.UnixConn) error {
	err := localsocket.CheckSameUser(socket)
	if other, ok := errors.AsType[*localsocket.OtherUserError](err); ok {
		return cure.With(fmt.Errorf("its keeper is process %d of user %d", other.PID, other.UID),
			"Run Postern as that user")
	}
	return err
}
