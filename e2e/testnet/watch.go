package testnet

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
)

// Watcher sees every packet that reaches the world, whether or not a server listens.
type Watcher struct {
	fd      int
	senders []string
}

// Watch starts a Watcher. If addresses are given, it sees only what they send.
func (n *Net) Watch(senders ...string) *Watcher {
	w := &Watcher{senders: senders}
	// The protocol goes in network byte order.
	everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	Must(n.tb, n.World.Do(func() (err error) {
		w.fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(everything))
		return err
	}))
	n.tb.Cleanup(func() { unix.Close(w.fd) })
	Must(n.tb, unix.SetsockoptInt(w.fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20))
	return w
}

// Arrivals returns what has been opened or sent since the last call, as "tcp
// ADDRESS:PORT", "udp ADDRESS:PORT" and "ping ADDRESS", sorted and distinct.
// Queries to the world's resolver are left to Lookups.
func (w *Watcher) Arrivals() []string {
	var arrivals []string
	buffer := make([]byte, 256)
	for {
		n, from, err := unix.Recvfrom(w.fd, buffer, 0)
		if err != nil {
			slices.Sort(arrivals)
			return slices.Compact(arrivals)
		}
		if !cameFromHost(from) {
			continue
		}
		packet := gopacket.NewPacket(buffer[:n], layers.LayerTypeEthernet, gopacket.Lazy)
		if !w.minds(packet) {
			continue
		}
		if arrival := describe(packet); arrival != "" {
			arrivals = append(arrivals, arrival)
		}
	}
}

func (w *Watcher) minds(packet gopacket.Packet) bool {
	if len(w.senders) == 0 {
		return true
	}
	network := packet.NetworkLayer()
	return network != nil && slices.Contains(w.senders, network.NetworkFlow().Src().String())
}

// cameFromHost is false for what the world sends, to the host or to itself.
func cameFromHost(from unix.Sockaddr) bool {
	link, ok := from.(*unix.SockaddrLinklayer)
	return ok && link.Pkttype == unix.PACKET_HOST && link.Hatype != unix.ARPHRD_LOOPBACK
}

// describe returns "" for a packet that opens nothing.
func describe(packet gopacket.Packet) string {
	if packet.NetworkLayer() == nil {
		return ""
	}
	addr := packet.NetworkLayer().NetworkFlow().Dst().String()
	to := func(port uint16) string { return net.JoinHostPort(addr, fmt.Sprint(port)) }
	switch layer := packet.Layers()[2].(type) {
	case *layers.TCP:
		if layer.SYN && !layer.ACK {
			return "tcp " + to(uint16(layer.DstPort))
		}
	case *layers.UDP:
		if addr != ResolverAddr.String() || layer.DstPort != 53 {
			return "udp " + to(uint16(layer.DstPort))
		}
	case *layers.ICMPv4:
		if layer.TypeCode.Type() == layers.ICMPv4TypeEchoRequest {
			return "ping " + addr
		}
	case *layers.ICMPv6:
		if layer.TypeCode.Type() == layers.ICMPv6TypeEchoRequest {
			return "ping " + addr
		}
	default:
		return "ip " + addr
	}
	return ""
}
