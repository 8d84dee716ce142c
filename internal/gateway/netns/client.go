package netns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/wire"
)

// Client holds a namespace's sockets from outside. Each slice has one entry a family, IPv4 first.
type Client struct {
	Proxy      []*net.TCPListener
	DNSStreams []*net.TCPListener
	DNSPackets []*QueryConn
	// Log receives the packets that the rules refuse.
	Log *os.File
	// Diag is a NETLINK_SOCK_DIAG socket.
	Diag *os.File
	// Rules is how many nftables rules the Holder read back from the kernel.
	Rules int
	// localhost holds the listeners of ListenOnLocalhost.
	localhost []*net.TCPListener
	// hasGuest is set by LinkGuest.
	hasGuest bool

	// mu allows one request at a time.
	mu   sync.Mutex
	conn *wire.Conn[operation, response]
	// baseline has the counters as they were at Connect or, for a lasting Client, when the last one left.
	baseline response
	// lasting is nil unless the Client came from ConnectLasting.
	lasting *lasting

	// dropMu guards what dropped.go keeps here.
	dropMu  sync.Mutex
	dropped Dropped
	stopped bool
	// These are what the listeners and Log had dropped at the baseline.
	listenerDropsBefore, logDropsBefore uint32
}

// Connect fetches the sockets from the Holder at the other end of socket, which it takes over.
func Connect(socket wire.Socket) (*Client, error) { return newClient(socket, nil) }

func newClient(socket wire.Socket, lasting *lasting) (*Client, error) {
	c := &Client{conn: wire.New[operation, response](socket), lasting: lasting}
	reply, files, err := c.request(opSockets)
	if err == nil && lasting != nil {
		lasting.copies, err = duplicateAll(files)
	}
	if err == nil {
		err = c.adopt(files)
	}
	if err != nil {
		wire.CloseAll(files)
		c.Close()
		return nil, err
	}
	c.Rules = reply.Rules
	c.baseline = reply
	return c, nil
}

func (c *Client) adopt(files []*os.File) error {
	if len(files) <= sharedSockets || (len(files)-sharedSockets)%socketsPerFamily != 0 {
		return fmt.Errorf("the namespace's holder sent %d sockets", len(files))
	}
	c.Log = files[logSocket]
	c.Diag = files[diagSocket]
	for set := range slices.Chunk(files[sharedSockets:], socketsPerFamily) {
		proxy, err := adoptListener(set[proxySocket])
		if err != nil {
			return err
		}
		c.Proxy = append(c.Proxy, proxy)
		streams, err := adoptListener(set[dnsStreamSocket])
		if err != nil {
			return err
		}
		c.DNSStreams = append(c.DNSStreams, streams)
		packets, err := newQueryConn(set[dnsQuerySocket], set[dnsReplySocket])
		if err != nil {
			return err
		}
		c.DNSPackets = append(c.DNSPackets, packets)
	}
	return nil
}

func (c *Client) request(op operation) (response, []*os.File, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.conn.Send(op); err != nil {
		return response{}, nil, c.lost(err)
	}
	reply, files, err := c.conn.Receive()
	if err != nil {
		return response{}, nil, c.lost(err)
	}
	if reply.Error != "" {
		return reply, files, errors.New(reply.Error)
	}
	return reply, files, nil
}

// Refused returns how many packets the rules have refused since Connect.
// While a lasting Client has no Holder it returns no counts, and a later call makes up for that.
func (c *Client) Refused() (map[event.Proto]uint64, error) {
	reply, _, err := c.request(opCounters)
	if IsAway(err) {
		return map[event.Proto]uint64{}, nil
	}
	for name, count := range reply.Counters {
		reply.Counters[name] = count - min(count, c.baseline.Counters[name])
	}
	return reply.Counters, err
}

// Dial connects, from inside the namespace, to a server of the task's.
func (c *Client) Dial(addr netip.AddrPort, timeout time.Duration) (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return c.dial(ctx, addr, opSocket4, opSocket6)
}

// DialOutside connects over the links that were taken from a container.
func (c *Client) DialOutside(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
	return c.dial(ctx, addr, opOutside4, opOutside6)
}

// ListenOutside listens on those links.
func (c *Client) ListenOutside(ctx context.Context, addr netip.AddrPort) (*net.TCPListener, error) {
	socket, err := c.newSocket(ctx, addr.Addr(), opOutside4, opOutside6)
	if err != nil {
		return nil, err
	}
	return listenOn(socket, addr)
}

// ListenOutsideUDP is ListenOutside for datagrams.
func (c *Client) ListenOutsideUDP(ctx context.Context, addr netip.AddrPort) (*net.UDPConn, error) {
	socket, err := c.newSocket(ctx, addr.Addr(), opOutsideUDP4, opOutsideUDP6)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if err := unix.Bind(int(socket.Fd()), sockaddr(addr)); err != nil {
		return nil, os.NewSyscallError("bind", err)
	}
	return adoptUDP(socket)
}

func (c *Client) dial(ctx context.Context, addr netip.AddrPort, op4, op6 operation) (*net.TCPConn, error) {
	socket, err := c.newSocket(ctx, addr.Addr(), op4, op6)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if err := connect(ctx, socket, addr); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(socket)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

// newSocket asks the Holder for a socket of an address's family.
func (c *Client) newSocket(ctx context.Context, addr netip.Addr, op4, op6 operation) (*os.File, error) {
	op := op4
	if addr.Is6() {
		op = op6
	}
	files, err := c.requestPatiently(ctx, op)
	if err != nil || len(files) != 1 {
		wire.CloseAll(files)
		return nil, errors.Join(errors.New("cannot open a socket in the box"), err)
	}
	return files[0], nil
}

func (c *Client) listeners() []*net.TCPListener {
	return slices.Concat(c.Proxy, c.DNSStreams, c.localhost)
}

func connect(ctx context.Context, socket *os.File, addr netip.AddrPort) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.SetWriteDeadline(time.Now()) })
	defer stop()
	// Asked again, connect reports how the first attempt went.
	var result error
	err = raw.Write(func(fd uintptr) bool {
		result = unix.Connect(int(fd), sockaddr(addr))
		return !errors.Is(result, unix.EINPROGRESS) && !errors.Is(result, unix.EALREADY)
	})
	if err != nil {
		return err
	}
	return os.NewSyscallError("connect", result)
}

// Close closes every socket and lets the Holder go.
func (c *Client) Close() {
	for _, listener := range c.listeners() {
		listener.Close()
	}
	for _, packets := range c.DNSPackets {
		packets.queries.Close()
		packets.replies.Close()
	}
	c.Log.Close()
	c.Diag.Close()
	if c.lasting != nil {
		c.lasting.close()
	}
	c.conn.Close()
}
