package publish

import (
	"net"
	"strconv"
	"testing"
	"time"
)

func listenUDP(t *testing.T) *net.UDPConn {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	return socket
}

func sendTo(t *testing.T, from *net.UDPConn, to net.Addr, text string) {
	t.Helper()
	_, err := from.WriteTo([]byte(text), to)
	must(t, err)
}

// wantDatagram returns the sender.
func wantDatagram(t *testing.T, socket *net.UDPConn, want string) net.Addr {
	t.Helper()
	buffer := make([]byte, 100)
	n, from, err := socket.ReadFrom(buffer)
	if err != nil || string(buffer[:n]) != want {
		t.Fatalf("got %q (%v), want %q", buffer[:n], err, want)
	}
	return from
}

func TestEachPeerGetsItsOwnAnswersAndTheQuietestMakesRoom(t *testing.T) {
	server := listenUDP(t)
	outside := listenUDP(t)
	go RelayDatagrams(outside, func() (*net.UDPConn, error) {
		return net.DialUDP("udp4", nil, server.LocalAddr().(*net.UDPAddr))
	})
	var peers []*net.UDPConn
	var seenAs []net.Addr
	for i := range maxPeers {
		peer := listenUDP(t)
		sendTo(t, peer, outside.LocalAddr(), strconv.Itoa(i))
		peers = append(peers, peer)
		seenAs = append(seenAs, wantDatagram(t, server, strconv.Itoa(i)))
	}
	for i, peer := range peers {
		sendTo(t, server, seenAs[i], "for "+strconv.Itoa(i))
		wantDatagram(t, peer, "for "+strconv.Itoa(i))
	}

	sendTo(t, peers[0], outside.LocalAddr(), "still here")
	wantDatagram(t, server, "still here")
	newcomer := listenUDP(t)
	sendTo(t, newcomer, outside.LocalAddr(), "one peer more")
	sendTo(t, server, wantDatagram(t, server, "one peer more"), "welcome")
	wantDatagram(t, newcomer, "welcome")

	// The second peer has lost its socket, so this answer goes nowhere.
	sendTo(t, server, seenAs[1], "too late")
	sendTo(t, peers[1], outside.LocalAddr(), "back")
	sendTo(t, server, wantDatagram(t, server, "back"), "welcome back")
	wantDatagram(t, peers[1], "welcome back")

	sendTo(t, peers[0], outside.LocalAddr(), "again")
	if from := wantDatagram(t, server, "again"); from.String() != seenAs[0].String() {
		t.Errorf("the first peer moved from %s to %s", seenAs[0], from)
	}
}

func TestSilentPeerGivesUpItsPlace(t *testing.T) {
	server := listenUDP(t)
	r := newDatagramRelay(listenUDP(t), func() (*net.UDPConn, error) {
		return net.DialUDP("udp4", nil, server.LocalAddr().(*net.UDPAddr))
	})
	peer := listenUDP(t).LocalAddr().(*net.UDPAddr).AddrPort()
	first := r.socketFor(peer)
	must(t, first.SetReadDeadline(time.Now()))
	deadline := time.Now().Add(patience)
	for r.socketFor(peer) == first {
		if time.Now().After(deadline) {
			t.Fatal("the peer kept its socket")
		}
		time.Sleep(time.Millisecond)
	}
	r.socketFor(peer).Close()
}
