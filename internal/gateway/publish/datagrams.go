package publish

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

const (
	maxDatagram = 64 << 10
	maxPeers    = 256
	// peerLifetime is how long after a peer's last datagram the server can answer it.
	peerLifetime = time.Minute
)

// RelayDatagrams passes what arrives at outside to a server, and that server's
// answers back, until outside is closed. Each peer gets a socket from dial.
func RelayDatagrams(outside *net.UDPConn, dial func() (*net.UDPConn, error)) {
	var mu sync.Mutex
	peers := make(map[netip.AddrPort]*net.UDPConn)
	buffer := make([]byte, maxDatagram)
	for {
		n, peer, err := outside.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		mu.Lock()
		inside := peers[peer]
		if inside == nil && len(peers) < maxPeers {
			if inside, err = dial(); err == nil {
				peers[peer] = inside
				go func() {
					answer(outside, inside, peer)
					mu.Lock()
					defer mu.Unlock()
					delete(peers, peer)
					inside.Close()
				}()
			}
		}
		mu.Unlock()
		if inside != nil {
			// A datagram may be lost.
			_ = inside.SetReadDeadline(time.Now().Add(peerLifetime))
			_, _ = inside.Write(buffer[:n])
		}
	}
}

func answer(outside, inside *net.UDPConn, peer netip.AddrPort) {
	buffer := make([]byte, maxDatagram)
	for {
		n, err := inside.Read(buffer)
		if err == nil {
			_, err = outside.WriteToUDPAddrPort(buffer[:n], peer)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
			return
		}
	}
}
