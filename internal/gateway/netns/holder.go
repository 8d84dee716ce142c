package netns

import (
	"errors"
	"fmt"
	"io"
	"net/netip"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/capture"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/wire"
)

type operation string

const (
	// opSockets returns the log and diag sockets, then socketsPerFamily for each family.
	opSockets  operation = "sockets"
	opCounters operation = "counters"
	opSocket4  operation = "socket4"
	opSocket6  operation = "socket6"
	// These open the socket where a container's links are.
	opOutside4 operation = "outside4"
	opOutside6 operation = "outside6"

	sharedSockets    = 2
	socketsPerFamily = 4
)

type response struct {
	Error    string                 `json:"error,omitempty"`
	Rules    int                    `json:"rules,omitempty"`
	Counters map[event.Proto]uint64 `json:"counters,omitempty"`
}

// Holder owns a namespace's rules and sockets. Its methods, like Install, act
// on the calling thread's namespace: in a process that is not wholly inside,
// call them from one locked thread.
type Holder struct {
	// Outside, if set, is where Client.DialOutside connects from.
	Outside *Namespace

	nft *nftables.Conn
	log *netlink.Conn
	fds []int // in the order of opSockets; the first belongs to log
}

// Install sets up the current namespace. It needs CAP_NET_ADMIN and CAP_NET_RAW there.
func Install() (*Holder, error) { return newHolder(availableFamilies(), boxChains) }

func newHolder(families []family, rules func([]family) chains) (*Holder, error) {
	h := new(Holder)
	if err := h.install(families, rules(families)); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Holder) install(families []family, rules chains) (err error) {
	if err := routeToLoopback(families); err != nil {
		return err
	}
	if err := h.openLog(); err != nil {
		return err
	}
	if _, err := h.open(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_SOCK_DIAG); err != nil {
		return err
	}
	for _, f := range families {
		if err := errors.Join(h.listen(f, unix.SOCK_STREAM, proxyPort), h.listen(f, unix.SOCK_STREAM, dnsPort), h.listen(f, unix.SOCK_DGRAM, dnsPort)); err != nil {
			return fmt.Errorf("listen on %s: %w", f.gateway, err)
		}
		// Go would poll a non-blocking one, and be woken by every reply that has left it.
		replies, err := h.open(f.domain, unix.SOCK_RAW, unix.IPPROTO_RAW)
		if err == nil {
			err = unix.SetNonblock(replies, false)
		}
		if err != nil {
			return err
		}
	}
	if h.nft, err = nftables.New(nftables.AsLasting()); err != nil {
		return err
	}
	return loadRules(h.nft, rules)
}

func (h *Holder) openLog() (err error) {
	if h.log, err = netlink.Dial(unix.NETLINK_NETFILTER, nil); err != nil {
		return fmt.Errorf("open a netfilter socket: %w", err)
	}
	raw, err := h.log.SyscallConn()
	if err != nil {
		return err
	}
	if err := raw.Control(func(fd uintptr) { h.fds = append(h.fds, int(fd)) }); err != nil {
		return err
	}
	return capture.Subscribe(h.log, logGroup)
}

func (h *Holder) open(domain, kind, protocol int) (int, error) {
	fd, err := unix.Socket(domain, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return 0, fmt.Errorf("open a socket (family %d, type %d): %w", domain, kind, err)
	}
	h.fds = append(h.fds, fd)
	return fd, nil
}

func (h *Holder) listen(f family, kind int, port uint16) error {
	fd, err := h.open(f.domain, kind, 0)
	if err != nil {
		return err
	}
	level, transparent, originalDestination := unix.SOL_IP, unix.IP_TRANSPARENT, unix.IP_RECVORIGDSTADDR
	if f.domain == unix.AF_INET6 {
		level, transparent, originalDestination = unix.SOL_IPV6, unix.IPV6_TRANSPARENT, unix.IPV6_RECVORIGDSTADDR
	}
	if err := unix.SetsockoptInt(fd, level, transparent, 1); err != nil {
		return err
	}
	if kind == unix.SOCK_STREAM {
		// Connections of an earlier Holder may linger in a container's namespace.
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
			return err
		}
	}
	if err := unix.Bind(fd, sockaddr(netip.AddrPortFrom(f.gateway, port))); err != nil {
		return err
	}
	if kind == unix.SOCK_STREAM {
		return unix.Listen(fd, unix.SOMAXCONN)
	}
	const queryQueue = 4 << 20
	return errors.Join(unix.SetsockoptInt(fd, level, originalDestination, 1), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, queryQueue))
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

// Serve answers one Client until it goes away, and then closes socket.
func (h *Holder) Serve(socket wire.Socket) error {
	conn := wire.New[response, operation](socket)
	defer conn.Close()
	for {
		op, files, err := conn.Receive()
		wire.CloseAll(files)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = h.answer(conn, op)
		}
		if err != nil {
			return err
		}
	}
}

func (h *Holder) answer(conn *wire.Conn[response, operation], op operation) error {
	switch op {
	case opSockets, opCounters:
		counters, refusing, err := readCounters(h.nft, refuse)
		if err != nil {
			return conn.Send(response{Error: err.Error()})
		}
		if op == opCounters {
			return conn.Send(response{Counters: counters})
		}
		_, diverting, err := readCounters(h.nft, divert)
		if err != nil {
			return conn.Send(response{Error: err.Error()})
		}
		return conn.Send(response{Counters: counters, Rules: refusing + diverting}, h.fds...)
	case opSocket4, opSocket6, opOutside4, opOutside6:
		fd, err := h.streamSocket(op)
		if err != nil {
			return conn.Send(response{Error: err.Error()})
		}
		defer unix.Close(fd)
		return conn.Send(response{}, fd)
	}
	return conn.Send(response{Error: fmt.Sprintf("unknown request %q", op)})
}

func (h *Holder) streamSocket(op operation) (fd int, err error) {
	domain := unix.AF_INET
	if op == opSocket6 || op == opOutside6 {
		domain = unix.AF_INET6
	}
	open := func() (err error) {
		fd, err = unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		return err
	}
	switch {
	case op == opSocket4 || op == opSocket6:
		err = open()
	case h.Outside == nil:
		err = errors.New("this namespace never had links")
	default:
		err = h.Outside.Do(open)
	}
	return fd, err
}

// Close closes the Holder's copies of the sockets. The rules stay, so the namespace stays closed.
func (h *Holder) Close() {
	if h.nft != nil {
		_ = h.nft.CloseLasting()
	}
	if h.log != nil {
		h.log.Close()
	}
	for _, fd := range h.fds[min(1, len(h.fds)):] {
		unix.Close(fd)
	}
}
