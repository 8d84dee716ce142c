package keeper

import (
	"fmt"
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/container/keeper"
)

// leave ends a lease, and returns once the keeper has noticed. The keeper takes one call at a time.
func (p *pod) leave(lease *keeper.PodLease) {
	lease.Close()
	wantError(p.t, p.callWith("\x01\x00\x00\x00"), "too large")
}

func sendLarge(t *testing.T, conn net.Conn, count int) {
	for range count {
		_, err := conn.Write(make([]byte, 60_000))
		testnet.Must(t, err)
	}
}

func TestNextGatewayCountsJustWhatCameAfterTheLast(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.startKeeper()
	first := p.borrow()
	queries := p.dial(p.Host, "udp", "203.0.113.53:53")
	for first.Sockets.Dropped().Queries == 0 {
		sendLarge(t, queries, 1)
	}
	p.sendRefused(3)
	p.leave(first)

	sendLarge(t, queries, 5)
	p.sendRefused(4)
	second := p.borrow()
	defer second.Close()
	testnet.Eventually(t, "the queries are dropped", func() bool { return second.Sockets.Dropped().Queries >= 5 })
	if dropped := second.Sockets.Dropped(); dropped.Queries != 5 || dropped.Uncounted != nil {
		t.Errorf("the next gateway starts with %+v", dropped)
	}
	counts, err := second.Sockets.Refused()
	if counts[event.UDP] != 4 || err != nil {
		t.Errorf("the counts are %v (%v)", counts, err)
	}

	// The first gateway left its three packets in the log, where they hide as many of a flood's.
	flood := p.dial(p.Host, "udp", "203.0.113.9:123")
	testnet.Eventually(t, "the doubt is reported", func() bool {
		for range 5000 {
			fmt.Fprint(flood, "refused")
		}
		return second.Sockets.Dropped().Uncounted != nil
	})
	wantError(t, second.Sockets.Dropped().Uncounted, "left some unread")
}

// abandonConnections sends the first packet of some connections, and no other.
func (p *pod) abandonConnections(count int) {
	for range count {
		testnet.Must(p.t, p.Host.Do(func() error {
			fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			err = unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{203, 0, 113, 9}, Port: 443})
			wantError(p.t, err, "in progress")
			return unix.Close(fd)
		}))
	}
}

func TestConnectionsThatOverflowWithoutAGatewayAreCounted(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.startKeeper()
	first := p.borrow()
	// One connection now fills the queue.
	proxy, err := first.Sockets.Proxy[0].SyscallConn()
	testnet.Must(t, err)
	testnet.Must(t, proxy.Control(func(fd uintptr) { testnet.Must(t, unix.Listen(int(fd), 0)) }))
	p.dial(p.Host, "tcp", "203.0.113.9:443")
	p.abandonConnections(2)
	p.leave(first)

	p.abandonConnections(3)
	second := p.borrow()
	defer second.Close()
	wantConnection(t, second.Sockets.Proxy[0], "203.0.113.9:443")
	second.Sockets.StopListening()
	if dropped := second.Sockets.Dropped(); dropped.Connections != 3 || dropped.Uncounted != nil {
		t.Errorf("the next gateway ends with %+v", dropped)
	}
}

func TestTimeWithoutEitherEndIsReported(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	stopKeeper := p.startKeeper()
	first := p.borrow()
	testnet.Must(t, first.Sockets.Dropped().Uncounted)
	p.wantTrafficAt(first)
	stopKeeper()
	first.Close()
	p.awaitNoSockets()

	p.startKeeper()
	second := p.borrow()
	wantError(t, second.Sockets.Dropped().Uncounted, "both down")
	p.leave(second)
	third := p.borrow()
	defer third.Close()
	testnet.Must(t, third.Sockets.Dropped().Uncounted)
}
