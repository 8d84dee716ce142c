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
	// maxPeers bounds the senders that have a socket at once. Datagrams of any more are dropped.
	maxPeers = 256
	// peerLifetime is how long after a peer's last datagram the server can answer it.
	peerLifetime = time.Minute
)

// RelayDatagrams passes what arrives at outside to a server, and that server's
// answers back, until outside is closed. Each peer gets a socket from dial.
func RelayDatagrams(outside *net.UDPConn, dial func() (*net.UDPConn, error)) {
	newDatagramRelay(outside, dial).run()
}

func (r *datagramRelay) run() {
	defer r.closePeers()
	buffer := make([]byte, maxDatagram)
	for {
		n, peer, err := r.outside.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		if inside := r.socketFor(peer); inside != nil {
			// If these fail, the datagram is lost, as any may be.
			_ = inside.SetReadDeadline(time.Now().Add(peerLifetime))
			_, _ = inside.Write(buffer[:n])
		}
	}
}

type datagramRelay struct {
	outside *net.UDPConn
	dial    func() (*net.UDPConn, error)

	mu    sync.Mutex
	peers map[netip.AddrPort]*net.UDPConn
}

func newDatagramRelay(outside *net.UDPConn, dial func() (*net.UDPConn, error)) *datagramRelay {
	return &datagramRelay{outside: outside, dial: dial, peers: make(map[netip.AddrPort]*net.UDPConn)}
}

// socketFor returns a peer's socket to the server, or nil if it cannot have one.
func (r *datagramRelay) socketFor(peer netip.AddrPort) *net.UDPConn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if inside, known := r.peers[peer]; known {
		return inside
	}
	if len(r.peers) >= maxPeers {
		return nil
	}
	inside, err := r.dial()
	if err != nil {
		return nil
	}
	r.peers[peer] = inside
	go func() {
		r.relayAnswers(inside, peer)
		r.forget(peer)
	}()
	return inside
}

// relayAnswers returns when the peer's lifetime is over. It outlasts other
// errors, such as those from a server that is not listening yet.
func (r *datagramRelay) relayAnswers(inside *net.UDPConn, peer netip.AddrPort) {
	buffer := make([]byte, maxDatagram)
	for {
		n, err := inside.Read(buffer)
		if err == nil {
			_, err = r.outside.WriteToUDPAddrPort(buffer[:n], peer)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
			return
		}
	}
}

func (r *datagramRelay) forget(peer netip.AddrPort) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.peers[peer].Close()
	delete(r.peers, peer)
}

func (r *datagramRelay) closePeers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, inside := range r.peers {
		inside.Close()
	}
}
