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
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/wire"
)

// queryBuffer is how many bytes of DNS queries may wait for the resolver.
const queryBuffer = 4 << 20

// Holder owns a namespace's rules and sockets. Its methods, like Install, act
// on the calling thread's namespace: in a process that is not wholly inside,
// call them from one locked thread.
type Holder struct {
	// outside, if set, is where Client.DialOutside connects from.
	outside *Namespace

	nft *nftables.Conn
	// fds are the sockets, in the order of opSockets.
	fds []int
	// hasGuest is set once the namespace has a guest's link and chain.
	hasGuest bool

	// unansweredBefore is what unansweredConnections gave when a container's Holder was made.
	unansweredBefore int64
	unansweredErr    error

	// handover answers opHandover.
	handover response
}

// Install sets up the current namespace. It needs CAP_NET_ADMIN and CAP_NET_RAW there.
func Install() (*Holder, error) {
	return newHolder(availableFamilies(), func(families []family) []chain { return boxChains(families) }, nil)
}

// newHolder calls chains once the families' ports are known.
func newHolder(families []family, chains func([]family) []chain, outside *Namespace) (*Holder, error) {
	h := &Holder{outside: outside}
	if err := h.install(families, chains); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Holder) install(families []family, chains func([]family) []chain) error {
	if err := routeToLoopback(families); err != nil {
		return err
	}
	if err := h.openLog(); err != nil {
		return err
	}
	if _, err := h.open(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_SOCK_DIAG); err != nil {
		return err
	}
	for i, f := range families {
		if err := h.openFamily(&families[i]); err != nil {
			return fmt.Errorf("listen on %s: %w", f.gateway, err)
		}
	}
	nft, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return err
	}
	h.nft = nft
	return loadRules(nft, chains(families))
}

func (h *Holder) openLog() error {
	log, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return fmt.Errorf("open a netfilter socket: %w", err)
	}
	defer log.Close()
	if err := capture.Subscribe(log, logGroup); err != nil {
		return err
	}
	fd, err := duplicate(log)
	if err != nil {
		return err
	}
	h.fds = append(h.fds, fd)
	return nil
}

// openFamily opens one family's set of sockets, in the protocol's order, and notes the ports that they got.
func (h *Holder) openFamily(f *family) (err error) {
	f.ports.proxy, err = h.listenTCP(*f, f.ports.proxy)
	if err != nil {
		return err
	}
	f.ports.dnsStream, err = h.listenTCP(*f, f.ports.dnsStream)
	if err != nil {
		return err
	}
	f.ports.dnsQuery, err = h.listenUDP(*f, f.ports.dnsQuery)
	if err != nil {
		return err
	}
	replies, err := h.open(f.domain, unix.SOCK_RAW, unix.IPPROTO_RAW)
	if err != nil {
		return err
	}
	if err := unix.SetsockoptInt(replies, unix.SOL_SOCKET, unix.SO_MARK, replyMark); err != nil {
		return err
	}
	// Go would poll a non-blocking socket, and be woken by every reply that has left it.
	return unix.SetNonblock(replies, false)
}

func (h *Holder) listenTCP(f family, usual uint16) (uint16, error) {
	return h.onFreePort(usual, func(port uint16) (int, error) {
		fd, err := h.openTransparent(f, unix.SOCK_STREAM)
		if err != nil {
			return 0, err
		}
		return fd, bindAndListen(fd, netip.AddrPortFrom(f.gateway, port))
	})
}

func (h *Holder) listenUDP(f family, usual uint16) (uint16, error) {
	return h.onFreePort(usual, func(port uint16) (int, error) {
		fd, err := h.openTransparent(f, unix.SOCK_DGRAM)
		if err != nil {
			return 0, err
		}
		if err := f.enable(fd, unix.IP_RECVORIGDSTADDR, unix.IPV6_RECVORIGDSTADDR); err != nil {
			return 0, err
		}
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, queryBuffer); err != nil {
			return 0, err
		}
		return fd, unix.Bind(fd, sockaddr(netip.AddrPortFrom(f.gateway, port)))
	})
}

// onFreePort calls listen with the usual port, and returns the port that the socket got. A container's
// task can take that port while nobody listens there. The kernel then chooses another.
func (h *Holder) onFreePort(usual uint16, listen func(port uint16) (fd int, err error)) (uint16, error) {
	fd, err := listen(usual)
	if !errors.Is(err, unix.EADDRINUSE) {
		return usual, err
	}
	unix.Close(fd)
	h.fds = h.fds[:len(h.fds)-1]
	fd, err = listen(0)
	if err != nil {
		return 0, err
	}
	return boundPort(fd)
}

// openTransparent opens a socket that may receive packets for any destination.
func (h *Holder) openTransparent(f family, kind int) (int, error) {
	fd, err := h.open(f.domain, kind, 0)
	if err != nil {
		return 0, err
	}
	return fd, f.enable(fd, unix.IP_TRANSPARENT, unix.IPV6_TRANSPARENT)
}

// enable turns on whichever of two socket options is this family's.
func (f family) enable(fd, option4, option6 int) error {
	if f.domain == unix.AF_INET6 {
		return unix.SetsockoptInt(fd, unix.SOL_IPV6, option6, 1)
	}
	return unix.SetsockoptInt(fd, unix.SOL_IP, option4, 1)
}

// open adds a socket to those that the Holder hands out and closes.
func (h *Holder) open(domain, kind, protocol int) (int, error) {
	fd, err := unix.Socket(domain, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return 0, fmt.Errorf("open a socket (family %d, type %d): %w", domain, kind, err)
	}
	h.fds = append(h.fds, fd)
	return fd, nil
}

// Serve answers one Client until it goes away, and then closes socket.
func (h *Holder) Serve(socket wire.Socket) error { return h.serve(socket, func() {}) }

// serve calls pause before it reads each request.
func (h *Holder) serve(socket wire.Socket, pause func()) error {
	conn := wire.NewBounded[response, operation](socket, maxOperation)
	defer conn.Close()
	for {
		pause()
		op, files, err := conn.Receive()
		wire.CloseAll(files)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := h.answer(conn, op); err != nil {
			return err
		}
	}
}

// answer fails only if it cannot reach the Client.
func (h *Holder) answer(conn *wire.Conn[response, operation], op operation) error {
	var reply response
	var fds []int
	var err error
	switch op {
	case opSockets:
		reply, err = h.readBack()
		fds = h.fds
	case opCounters:
		reply, err = readCounters(h.nft, h.countingChains()...)
	case opLinkGuest:
		var fd int
		fd, err = h.linkGuest()
		if err == nil {
			defer unix.Close(fd)
			fds = []int{fd}
			reply, err = h.readBack()
		}
	case opHandover:
		reply = h.handover
	case opUnanswered:
		reply.Unanswered, err = h.unanswered()
	case opSocket4, opSocket6, opOutside4, opOutside6, opOutsideUDP4, opOutsideUDP6:
		var fd int
		fd, err = h.newSocket(op)
		if err == nil {
			defer unix.Close(fd)
			fds = []int{fd}
		}
	default:
		err = fmt.Errorf("unknown request %q", op)
	}
	if err != nil {
		return conn.Send(response{Error: cure.Explain(err)})
	}
	return conn.Send(reply, fds...)
}

// readBack asks the kernel for the counters, and for how many rules it holds.
func (h *Holder) readBack() (response, error) {
	return readCounters(h.nft, append(h.countingChains(), divertChain)...)
}

func (h *Holder) countingChains() []string {
	if h.hasGuest {
		return []string{refuseChain, guestChain}
	}
	return []string{refuseChain}
}

func (h *Holder) unanswered() (int64, error) {
	if h.hasGuest {
		return 0, checkNoOverflow()
	}
	now, err := unansweredConnections()
	return now - h.unansweredBefore, errors.Join(h.unansweredErr, err)
}

func (h *Holder) newSocket(op operation) (int, error) {
	domain := unix.AF_INET
	if op == opSocket6 || op == opOutside6 || op == opOutsideUDP6 {
		domain = unix.AF_INET6
	}
	kind := unix.SOCK_STREAM
	if op == opOutsideUDP4 || op == opOutsideUDP6 {
		kind = unix.SOCK_DGRAM
	}
	kind |= unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	if op == opSocket4 || op == opSocket6 {
		return unix.Socket(domain, kind, 0)
	}
	if h.outside == nil {
		return 0, errors.New("this namespace never had links")
	}
	var fd int
	err := h.outside.Do(func() (err error) {
		fd, err = unix.Socket(domain, kind, 0)
		return err
	})
	return fd, err
}

// Close closes the Holder's copies of the sockets. The rules stay, so the namespace stays closed.
func (h *Holder) Close() {
	if h.nft != nil {
		_ = h.nft.CloseLasting()
	}
	closeAll(h.fds)
}
