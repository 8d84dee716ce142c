package keeper

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/container/keeper"
)

// wantConnection accepts a connection that the task made to an address.
func wantConnection(t *testing.T, listener *net.TCPListener, address string) {
	t.Helper()
	testnet.Must(t, listener.SetDeadline(time.Now().Add(patience)))
	conn, err := listener.Accept()
	testnet.Must(t, err)
	defer conn.Close()
	if conn.LocalAddr().String() != address {
		t.Errorf("got a connection to %s, want one to %s", conn.LocalAddr(), address)
	}
}

// wantTrafficAt checks that each kind of the task's traffic arrives at a lease's sockets.
func (p *pod) wantTrafficAt(lease *keeper.PodLease) {
	p.t.Helper()
	for family, host := range []string{"203.0.113.9", "[2001:db8:2::9]"} {
		p.dial(p.Host, "tcp", host+":443")
		wantConnection(p.t, lease.Sockets.Proxy[family], host+":443")
		p.dial(p.Host, "tcp", host+":53")
		wantConnection(p.t, lease.Sockets.DNSStreams[family], host+":53")
		fmt.Fprint(p.dial(p.Host, "udp", host+":53"), "query")
		_, flow, err := lease.Sockets.DNSPackets[family].ReadQuery(make([]byte, 10))
		if err != nil || flow.Destination.String() != host+":53" {
			p.t.Errorf("got a query to %s (%v)", flow.Destination, err)
		}
	}
}

func (p *pod) sendRefused(count int) {
	for range count {
		fmt.Fprint(p.dial(p.Host, "udp", "203.0.113.9:123"), "refused")
	}
}

func TestLeaseOutlivesItsKeeper(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	server := netip.MustParseAddrPort("203.0.113.9:80")
	serveEcho(p.World.Listen(server.String()))
	stopKeeper := p.startKeeper()
	lease := p.borrow()
	defer lease.Close()
	if lease.Pod != p.Identity || len(lease.Addrs) != 2 || lease.Addrs[0] != testnet.HostAddr {
		t.Errorf("the keeper reported %+v", lease.Report)
	}
	open, err := lease.Sockets.DialOutside(p.context(), server)
	testnet.Must(t, err)
	defer open.Close()
	wantText(t, open, testnet.HostAddr.String()+"\n")
	p.sendRefused(3)

	stopKeeper()
	wantEcho(t, open)
	p.wantTrafficAt(lease)
	p.sendRefused(4)
	dialled := make(chan error)
	go func() {
		conn, err := lease.Sockets.DialOutside(p.context(), server)
		if err == nil {
			conn.Close()
		}
		dialled <- err
	}()

	p.startKeeper()
	testnet.Must(t, <-dialled)
	counts, err := lease.Sockets.Refused()
	if counts[event.UDP] != 7 || err != nil {
		t.Errorf("the counts are %v (%v)", counts, err)
	}
	p.Cluster.Set(keeper.Cluster{Guarded: []netip.Prefix{netip.MustParsePrefix("10.96.0.1/32")}})
	testnet.Eventually(t, "the new guarded address", func() bool { return len(lease.Cluster().Guarded) == 1 })
}

// takePorts binds the usual ports of Postern's listeners on all addresses, as a task could. It takes all or none.
func (p *pod) takePorts() error {
	var taken []io.Closer
	release := func() {
		for _, socket := range taken {
			socket.Close()
		}
	}
	keep := func(socket io.Closer, err error) error {
		if err == nil {
			taken = append(taken, socket)
		}
		return err
	}
	err := p.Host.Do(func() error {
		return errors.Join(keep(net.Listen("tcp", ":4")), keep(net.Listen("tcp", ":6")), keep(net.ListenPacket("udp", ":6")))
	})
	if err != nil {
		release()
	}
	p.t.Cleanup(release)
	return err
}

func TestListenersOutliveEitherEndInTurn(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	stopKeeper := p.startKeeper()
	first := p.borrow()
	stopKeeper()
	p.startKeeper()
	outside, err := first.Sockets.ListenOutside(p.context(), netip.AddrPortFrom(testnet.HostAddr, 80)) // This waits for the new keeper.
	testnet.Must(t, err)
	outside.Close()
	first.Close()

	if err := p.takePorts(); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("the task tried to take the ports, and got %v", err)
	}
	p.dial(p.Host, "tcp", "203.0.113.1:80")
	second := p.borrow()
	defer second.Close()
	wantConnection(t, second.Sockets.Proxy[0], "203.0.113.1:80")
	p.wantTrafficAt(second)
}

func TestBothEndsComeBackThoughTheTaskHasTheirPorts(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	stopKeeper := p.startKeeper()
	p.borrow().Close()
	stopKeeper()
	testnet.Eventually(t, "the task has the ports", func() bool { return p.takePorts() == nil })

	p.startKeeper()
	lease := p.borrow()
	defer lease.Close()
	p.wantTrafficAt(lease)
}

func TestDropsAreNotCountedAgainByTheNextGateway(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.startKeeper()
	first := p.borrow()
	queries := p.dial(p.Host, "udp", "203.0.113.53:53")
	for first.Sockets.Dropped().Queries == 0 {
		_, err := queries.Write(make([]byte, 60_000))
		testnet.Must(t, err)
	}
	first.Close()
	second := p.borrow()
	defer second.Close()
	if dropped := second.Sockets.Dropped(); dropped.Queries != 0 {
		t.Errorf("the next gateway starts with %+v", dropped)
	}
}

// It counts the process's descriptors, so it runs alone.
func TestKeeperSurvivesNonsenseAndLeavesNothingOpen(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // The collector would close what was forgotten.
	p := newPod(t)
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		testnet.Must(t, err)
		return len(entries)
	}
	before := descriptors()
	stopKeeper := p.startKeeper()
	p.borrow().Close()
	for request, want := range map[string]string{
		"\x01\x00\x00\x00": "too large",
		"\x00\x00\x00\x17" + `{"v":1,"verb":"detach"}`: "can only be served",
	} {
		conn, err := net.Dial("unix", filepath.Join(p.LinkDir, "keeper.sock"))
		testnet.Must(t, err)
		fmt.Fprint(conn, request)
		answer, _ := io.ReadAll(conn)
		conn.Close()
		wantError(t, errors.New(string(answer)), want)
	}
	lease := p.borrow()
	_, err := lease.Sockets.LinkGuest()
	wantError(t, err, "only a box")
	stopKeeper()
	lease.Close()
	testnet.Eventually(t, "all descriptors are closed", func() bool { return descriptors() <= before })
}
