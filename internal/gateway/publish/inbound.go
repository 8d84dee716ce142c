package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	// scanInterval is how soon a server that starts or stops is seen. The kernel has no event for that.
	scanInterval = 200 * time.Millisecond
	// longestUnscanned is how soon a change is seen that the census has missed.
	longestUnscanned = time.Second
	// maxEndpoints bounds the TCP ports that are relayed, and also the UDP ports.
	maxEndpoints = 256
	// maxInbound bounds the TCP connections that are relayed at once, over all ports.
	maxInbound = 8192
	// maxWarnings bounds the different warnings, since the task can cause them.
	maxWarnings = 16
	// resolverPort leads to Postern's resolver on all of a pod's addresses.
	resolverPort = 53
)

// Outside makes sockets in the namespace that has a pod's links. It is a *netns.Client.
type Outside interface {
	ListenOutside(context.Context, netip.AddrPort) (*net.TCPListener, error)
	ListenOutsideUDP(context.Context, netip.AddrPort) (*net.UDPConn, error)
}

// Pod is the pod that the process runs in.
type Pod struct {
	// Addrs are on the pod's links outside, and on its lo too.
	Addrs   []netip.Addr
	Outside Outside
	// Warn is told, once, of each reason why a server cannot be reached.
	Warn func(error)
}

// inbound keeps a relay outside for each server in a pod.
type inbound struct {
	Pod
	limits Limits
	relays map[endpoint]io.Closer
	warned map[string]bool
}

// RelayInbound listens outside on just the ports where the pod has a server, until ctx ends.
// So a port without one refuses, and a server that is bound to localhost stays private.
func RelayInbound(ctx context.Context, pod Pod) {
	diag, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		pod.Warn(fmt.Errorf("no server in the pod can be reached: %w", err))
		return
	}
	defer diag.Close()
	in := newInbound(pod)
	defer in.keepOnly(ctx, nil)
	sockets := openCensus()
	defer sockets.close()
	var wanted []endpoint
	var scanned time.Time
	for ticks := time.Tick(scanInterval); ; {
		if sockets.hasChanged() || time.Since(scanned) > longestUnscanned {
			wanted = slices.Concat(in.scan(diag, unix.IPPROTO_TCP), in.scan(diag, unix.IPPROTO_UDP))
			scanned = time.Now()
		}
		in.keepOnly(ctx, wanted)
		if len(in.limits.slots) == maxInbound {
			in.warn(fmt.Errorf("the pod's servers have %d connections, so new ones wait", maxInbound))
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func newInbound(pod Pod) *inbound {
	return &inbound{Pod: pod, limits: limitTo(maxInbound), relays: make(map[endpoint]io.Closer), warned: make(map[string]bool)}
}

// scan returns the endpoints of one protocol that should have a relay.
func (in *inbound) scan(diag *netlink.Conn, protocol uint8) []endpoint {
	ipv4, err4 := listServers(diag, protocol, unix.AF_INET)
	ipv6, err6 := listServers(diag, protocol, unix.AF_INET6)
	if err := cmp.Or(err4, err6); err != nil {
		in.warn(err)
	}
	return in.choose(slices.Concat(ipv4, ipv6))
}

// choose prefers the lowest ports, since the kernel gives clients high ones.
func (in *inbound) choose(servers []server) []endpoint {
	var chosen []endpoint
	for _, s := range servers {
		for _, addr := range in.Addrs {
			if !s.takes(addr) {
				continue
			}
			if s.addr.Port() == resolverPort {
				in.warn(errors.New("a server on port 53 cannot be reached, because that port leads to Postern's resolver"))
				continue
			}
			chosen = append(chosen, endpoint{s.protocol, netip.AddrPortFrom(addr, s.addr.Port())})
		}
	}
	slices.SortFunc(chosen, func(a, b endpoint) int {
		return cmp.Or(cmp.Compare(a.addr.Port(), b.addr.Port()), a.addr.Compare(b.addr))
	})
	chosen = slices.Compact(chosen)
	if len(chosen) > maxEndpoints {
		in.warn(fmt.Errorf("the pod has too many servers: only the lowest %d TCP ports and UDP ports can be reached", maxEndpoints))
		return chosen[:maxEndpoints]
	}
	return chosen
}

// keepOnly starts and stops relays. The TCP connections of one that stops go on.
// It waits for a keeper for one interval in all, so that scans go on while that is away. The next call tries again.
func (in *inbound) keepOnly(ctx context.Context, wanted []endpoint) {
	ctx, cancel := context.WithTimeout(ctx, scanInterval)
	defer cancel()
	for e, relay := range in.relays {
		if !slices.Contains(wanted, e) {
			relay.Close()
			delete(in.relays, e)
		}
	}
	for _, e := range wanted {
		if in.relays[e] == nil {
			in.start(ctx, e)
		}
	}
}

func (in *inbound) start(ctx context.Context, e endpoint) {
	start := in.startTCP
	if e.protocol == unix.IPPROTO_UDP {
		start = in.startUDP
	}
	relay, err := start(ctx, e.addr)
	if err == nil {
		in.relays[e] = relay
	} else if ctx.Err() == nil {
		in.warn(fmt.Errorf("%s cannot be reached: %w", e, err))
	}
}

func (in *inbound) startTCP(ctx context.Context, addr netip.AddrPort) (io.Closer, error) {
	listener, err := in.Outside.ListenOutside(ctx, addr)
	if err != nil {
		return nil, err
	}
	go in.limits.serve(listener, func(client *net.TCPConn) {
		resetIfCut(client)
		server, err := dialAs(client, addr)
		if err != nil {
			client.Close()
			return
		}
		resetIfCut(server)
		relay(client, server)
	})
	return listener, nil
}

// dialAs connects from the client's own address, so that a server which trusts its own machine does not trust everyone.
func dialAs(client *net.TCPConn, server netip.AddrPort) (*net.TCPConn, error) {
	peer, _ := client.RemoteAddr().(*net.TCPAddr)
	source := netip.AddrPortFrom(peer.AddrPort().Addr().Unmap(), 0)
	dialer := net.Dialer{Timeout: dialTimeout, Control: allowAnySource}
	return dialer.DialTCP(context.Background(), "tcp", source, server)
}

// allowAnySource also leaves the choice of a port to connect, which can use one port for several servers.
func allowAnySource(_, _ string, socket syscall.RawConn) (err error) {
	controlErr := socket.Control(func(fd uintptr) {
		err = errors.Join(
			unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_FREEBIND, 1),
			unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1),
		)
	})
	return cmp.Or(controlErr, err)
}

// startUDP sends from the pod's own address, since the rules would refuse an answer to any other.
func (in *inbound) startUDP(ctx context.Context, addr netip.AddrPort) (io.Closer, error) {
	socket, err := in.Outside.ListenOutsideUDP(ctx, addr)
	if err != nil {
		return nil, err
	}
	own := net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr.Addr(), 0))
	go RelayDatagrams(socket, func() (*net.UDPConn, error) { return net.DialUDP("udp", own, net.UDPAddrFromAddrPort(addr)) })
	return socket, nil
}

func (in *inbound) warn(err error) {
	if in.warned[err.Error()] || len(in.warned) == maxWarnings {
		return
	}
	in.warned[err.Error()] = true
	in.Warn(err)
}
