package keeper

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/sys/wire"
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

// keepersSocket matches a socket on port 4 or 6 without a peer, or a subscriber to the log.
var keepersSocket = regexp.MustCompile(`(?m):000[46] 0+:0000 |^ +80 `)

// awaitNoSockets is for a pod whose keeper and lease have both ended. A program
// that another test is starting has copies of their sockets for a moment.
func (p *pod) awaitNoSockets() {
	testnet.Eventually(p.t, "the sockets to close", func() bool {
		var tables string
		testnet.Must(p.t, p.Host.Do(func() error {
			for _, name := range []string{"tcp", "tcp6", "udp", "udp6", "netfilter/nfnetlink_log"} {
				table, err := os.ReadFile("/proc/thread-self/net/" + name)
				if err != nil {
					return err
				}
				tables += string(table)
			}
			return nil
		}))
		return !keepersSocket.MatchString(tables)
	})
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
	p.awaitNoSockets()
	testnet.Must(t, p.takePorts())

	p.startKeeper()
	lease := p.borrow()
	defer lease.Close()
	p.wantTrafficAt(lease)
}

func (p *pod) socketPath() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: filepath.Join(p.LinkDir, "keeper.sock")}
}

// callWith sends bytes to the keeper, and returns its whole answer.
func (p *pod) callWith(request string) error {
	conn, err := net.DialUnix("unix", nil, p.socketPath())
	testnet.Must(p.t, err)
	defer conn.Close()
	fmt.Fprint(conn, request)
	answer, _ := io.ReadAll(conn)
	return errors.New(string(answer))
}

func TestFirstHandshakeIsTriedAgain(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	listener, err := net.ListenUnix("unix", p.socketPath())
	testnet.Must(t, err)
	borrowed := make(chan error)
	go func() {
		lease, err := keeper.BorrowPod(p.context(), p.LinkDir)
		if err == nil {
			lease.Close()
		}
		borrowed <- err
	}()

	// This keeper accepts the call, and dies before it has sent the sockets.
	socket, err := listener.AcceptUnix()
	testnet.Must(t, err)
	dying := wire.New[keeper.Report, struct{}](socket)
	_, files, err := dying.Receive()
	testnet.Must(t, err)
	testnet.Must(t, dying.Send(keeper.Report{}))
	wire.CloseAll(files)
	dying.Close()
	listener.Close()

	p.startKeeper()
	testnet.Must(t, <-borrowed)
}

// The node agent waits for one pod's keeper to end before it starts the next pod's.
func TestKeeperEndsThoughAFileFromThePodDoesNotClose(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	stopKeeper := p.startKeeper()
	p.borrow().Close()

	// The close of a socket with unsent data blocks for as long as it may linger.
	server := p.World.Listen("203.0.113.9:80")
	stuck := p.dial(p.World, "tcp", "203.0.113.9:80").(*net.TCPConn)
	peer, err := server.Accept()
	testnet.Must(t, err)
	defer peer.Close()
	testnet.Must(t, stuck.SetLinger(3600))
	file, err := stuck.File()
	testnet.Must(t, err)
	for err == nil {
		_, err = syscall.SendmsgN(int(file.Fd()), make([]byte, 1<<20), nil, nil, syscall.MSG_DONTWAIT)
	}

	conn, err := net.DialUnix("unix", nil, p.socketPath())
	testnet.Must(t, err)
	defer conn.Close()
	_, _, err = conn.WriteMsgUnix([]byte{1}, syscall.UnixRights(int(file.Fd())), nil)
	testnet.Must(t, err)
	file.Close()
	stuck.Close()
	fmt.Fprint(conn, "\x00\x00\x00")
	time.Sleep(200 * time.Millisecond) // A slow machine can only make this pass.

	rescue := time.AfterFunc(patience, func() { peer.Close() })
	stopKeeper()
	if !rescue.Stop() {
		t.Error("the keeper did not end until the pod let it")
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
		wantError(t, p.callWith(request), want)
	}
	lease := p.borrow()
	_, err := lease.Sockets.LinkGuest()
	wantError(t, err, "only a box")
	stopKeeper()
	lease.Close()
	testnet.Eventually(t, "all descriptors are closed", func() bool { return descriptors() <= before })
}
