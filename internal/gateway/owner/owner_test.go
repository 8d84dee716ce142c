package owner

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world has a Finder that asks the real kernel about sockets, and a folder about processes.
type world struct {
	*Finder
	t   *testing.T
	dir string
}

// inWorld stops the clock, so that a slow machine cannot use up the Finder's time.
func inWorld(t *testing.T, test func(t *testing.T, w world)) {
	synctest.Test(t, func(t *testing.T) {
		fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
		must(t, err)
		diag := os.NewFile(uintptr(fd), "diag")
		defer diag.Close()
		dir := t.TempDir()
		proc, err := os.Open(dir)
		must(t, err)
		defer proc.Close()
		test(t, world{Finder: New(diag, proc), t: t, dir: dir})
	})
}

// addProcess makes up a process that holds one socket.
func (w world) addProcess(pid int, inode uint64) event.Process {
	process := event.Process{PID: pid, Exe: fmt.Sprint("/bin/program", pid)}
	dir := filepath.Join(w.dir, fmt.Sprint(pid))
	must(w.t, os.MkdirAll(dir+"/fd", 0o700))
	must(w.t, os.Symlink(process.Exe, dir+"/exe"))
	must(w.t, os.Symlink("/dev/null", dir+"/fd/0"))
	must(w.t, os.Symlink(fmt.Sprintf("socket:[%d]", inode), dir+"/fd/3"))
	return process
}

func (w world) addOwner(pid int, socket syscall.Conn) event.Process {
	raw, err := socket.SyscallConn()
	must(w.t, err)
	var stat unix.Stat_t
	must(w.t, raw.Control(func(fd uintptr) { must(w.t, unix.Fstat(int(fd), &stat)) }))
	return w.addProcess(pid, stat.Ino)
}

func (w world) want(flow event.Flow, want event.Process) {
	w.t.Helper()
	if got := w.Find(flow); got != want {
		w.t.Errorf("%+v: got %+v, want %+v", flow, got, want)
	}
}

// udpSender returns a socket that is not connected, and a flow from it. Nothing is sent.
func udpSender(t *testing.T) (*net.UDPConn, event.Flow) {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	source := socket.LocalAddr().(*net.UDPAddr).AddrPort()
	return socket, event.Flow{Proto: event.UDP, Source: source, Destination: netip.AddrPortFrom(source.Addr(), 53)}
}

func TestConnectionBelongsToItsClient(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		defer listener.Close()
		server := listener.Addr().(*net.TCPAddr)
		conn, err := net.DialTCP("tcp4", nil, server)
		must(t, err)
		defer conn.Close()
		w.addOwner(7, listener)
		client := w.addOwner(8, conn)

		source := conn.LocalAddr().(*net.TCPAddr).AddrPort()
		w.want(event.Flow{Proto: event.TCP, Source: source, Destination: server.AddrPort()}, client)
		w.want(event.Flow{Proto: event.IP, Source: source, Destination: server.AddrPort()}, event.Process{})
		// There is no such connection, but a listener has its source port.
		w.want(event.Flow{Proto: event.TCP, Source: server.AddrPort(), Destination: server.AddrPort()}, event.Process{})
	})
}

func TestDatagramsBelongToTheirSenders(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		first, firstFlow := udpSender(t)
		second, secondFlow := udpSender(t)
		_, unownedFlow := udpSender(t)
		firstOwner := w.addOwner(7, first)
		secondOwner := w.addOwner(8, second)

		w.want(firstFlow, firstOwner)
		w.want(secondFlow, secondOwner)
		w.want(unownedFlow, event.Process{})
		first.Close()
		w.want(firstFlow, event.Process{})
		w.want(secondFlow, secondOwner)
	})
}

func TestPingIsFoundByItsIdentifier(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		const row = "  1: 00000000:%04X 00000000:0000 07 00000000:00000000 00:00000000 00000000 0 0 %d 2 0 0\n"
		must(t, os.MkdirAll(w.dir+"/1/net", 0o700))
		must(t, os.WriteFile(w.dir+"/1/net/icmp", fmt.Appendf(nil, "sl local_address\n"+row+row, 0x1ab, 100, 0xab, 200), 0o600))
		must(t, os.WriteFile(w.dir+"/1/net/icmp6", fmt.Appendf(nil, row, 0xab, 300), 0o600))
		w.addProcess(6, 100)
		for source, want := range map[string]event.Process{
			"127.0.0.1:171": w.addProcess(7, 200),
			"[::1]:171":     w.addProcess(8, 300),
			"127.0.0.1:172": {},
		} {
			w.want(event.Flow{Proto: event.ICMP, Source: netip.MustParseAddrPort(source)}, want)
		}
	})
}

func TestSpentBudgetRefillsAtAQuarter(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		socket, flow := udpSender(t)
		owner := w.addOwner(7, socket)
		w.budget = -time.Second
		time.Sleep(3900 * time.Millisecond)
		w.want(flow, event.Process{})
		time.Sleep(200 * time.Millisecond)
		w.want(flow, owner)

		time.Sleep(time.Hour)
		w.want(flow, owner)
		if w.budget != maxBudget {
			t.Errorf("an idle hour saved up %v", w.budget)
		}
		if got := w.find(flow, time.Now().Add(-1)); got != (event.Process{}) {
			t.Errorf("a scan past its deadline found %+v", got)
		}
	})
}
