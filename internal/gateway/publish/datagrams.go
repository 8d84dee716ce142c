package publish

import (
	"errors"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	maxDatagram = 64 << 10
	// maxPeers bounds the senders that have a socket at once. One more takes the place of the one that has been silent longest.
	maxPeers = 256
	// peerLifetime is how long after a peer's last datagram the server can answer it.
	peerLifetime = time.Minute
)

// RelayDatagrams passes what arrives at outside to a server, and that server's
// answers back, until outside is closed. Each peer gets a socket from dial.
func RelayDatagrams(outside *net.UDPConn, dial func() (*net.UDPConn, error)) {
	r := newDatagramRelay(outside, dial)
	defer r.closePeers()
	buffer := make([]byte, maxDatagram)
	for {
		n, peer, err := outside.ReadFromUDPAddrPort(buffer)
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
	peers map[netip.AddrPort]*peerSocket
}

// peerSocket leads to the server.
type peerSocket struct {
	*net.UDPConn
	heard time.Time
}

func newDatagramRelay(outside *net.UDPConn, dial func() (*net.UDPConn, error)) *datagramRelay {
	return &datagramRelay{outside: outside, dial: dial, peers: make(map[netip.AddrPort]*peerSocket)}
}

// socketFor returns a peer's socket to the server, or nil if it cannot have one.
func (r *datagramRelay) socketFor(peer netip.AddrPort) *peerSocket {
	r.mu.Lock()
	defer r.mu.Unlock()
	if inside, known := r.peers[peer]; known {
		inside.heard = time.Now()
		return inside
	}
	conn, err := r.dial()
	if err != nil {
		return nil
	}
	if len(r.peers) == maxPeers {
		r.dropQuietest()
	}
	inside := &peerSocket{UDPConn: conn, heard: time.Now()}
	r.peers[peer] = inside
	go func() {
		r.relayAnswers(inside, peer)
		r.forget(inside, peer)
	}()
	return inside
}

func (r *datagramRelay) dropQuietest() {
	quietest := slices.MinFunc(slices.Collect(maps.Keys(r.peers)), func(a, b netip.AddrPort) int {
		return r.peers[a].heard.Compare(r.peers[b].heard)
	})
	r.peers[quietest].Close()
	delete(r.peers, quietest)
}

// relayAnswers returns when the peer's lifetime is over. It outlasts other
// errors, such as those from a server that is not listening yet.
func (r *datagramRelay) relayAnswers(inside *peerSocket, peer netip.AddrPort) {
	for {
		err := receive(inside, func(answer []byte) error {
			_, err := r.outside.WriteToUDPAddrPort(answer, peer)
			return err
		})
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
			return
		}
	}
}

func (r *datagramRelay) forget(inside *peerSocket, peer netip.AddrPort) {
	r.mu.Lock()
	defer r.mu.Unlock()
	inside.Close()
	if r.peers[peer] == inside { // A peer that was dropped may have come back.
		delete(r.peers, peer)
	}
}

func (r *datagramRelay) closePeers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, inside := range r.peers {
		inside.Close()
	}
}
