package netns

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

// QueryConn is the resolver's UDP side; it implements dnsguard.PacketConn. A
// reply must come from whatever address and port was asked. A socket bound to
// 53 would take that port from the task, and NAT would need connection
// tracking, so replies are written whole to a raw socket.
type QueryConn struct {
	queries *net.UDPConn
	replies *os.File
	// rawReplies is the descriptor of replies.
	rawReplies syscall.RawConn
}

// newQueryConn closes queries, of which it makes a copy, and keeps replies.
func newQueryConn(queries, replies *os.File) (*QueryConn, error) {
	defer queries.Close()
	raw, err := replies.SyscallConn()
	if err != nil {
		return nil, err
	}
	conn, err := net.FilePacketConn(queries)
	udp, ok := conn.(*net.UDPConn)
	if !ok {
		return nil, errors.Join(errors.New("the namespace's holder sent no UDP socket"), err)
	}
	return &QueryConn{queries: udp, replies: replies, rawReplies: raw}, nil
}

// ReadQuery reads one datagram and where it was going.
func (c *QueryConn) ReadQuery(buffer []byte) (int, event.Flow, error) {
	var control [64]byte
	n, controlLength, _, source, err := c.queries.ReadMsgUDPAddrPort(buffer, control[:])
	if err != nil {
		return 0, event.Flow{}, err
	}
	destination, ok := originalDestination(control[:controlLength])
	if !ok {
		return 0, event.Flow{}, errors.New("a query came without its destination")
	}
	return n, event.Flow{Proto: event.UDP, Source: source, Destination: destination}, nil
}

// originalDestination reads a datagram's one control message, which holds a sockaddr.
func originalDestination(control []byte) (netip.AddrPort, bool) {
	const portOffset, addr4Offset, addr6Offset = 2, 4, 8
	if len(control) < unix.SizeofCmsghdr {
		return netip.AddrPort{}, false
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(control)
	var addr netip.Addr
	switch {
	case err != nil:
		return netip.AddrPort{}, false
	case header.Level == unix.SOL_IP && len(data) >= unix.SizeofSockaddrInet4:
		addr = netip.AddrFrom4([4]byte(data[addr4Offset:]))
	case header.Level == unix.SOL_IPV6 && len(data) >= unix.SizeofSockaddrInet6:
		addr = netip.AddrFrom16([16]byte(data[addr6Offset:]))
	default:
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(data[portOffset:])), true
}

// WriteReply sends a datagram back along a query's flow.
func (c *QueryConn) WriteReply(reply []byte, query event.Flow) error {
	packet := udpPacket(query.Destination, query.Source, reply)
	to := sockaddr(netip.AddrPortFrom(query.Source.Addr(), 0))
	var sendErr error
	err := c.rawReplies.Control(func(fd uintptr) {
		sendErr = unix.Sendto(int(fd), packet, unix.MSG_DONTWAIT, to)
	})
	return errors.Join(err, sendErr)
}

// udpPacket builds an IP packet. The kernel fills in IPv4's length and checksum.
func udpPacket(from, to netip.AddrPort, payload []byte) []byte {
	const (
		hopLimit        = 64
		udpHeader       = 8
		longestIPHeader = 40
	)
	length := uint16(udpHeader + len(payload))
	packet := make([]byte, 0, longestIPHeader+int(length))
	if from.Addr().Is4() {
		packet = append(packet,
			0x45, 0, 0, 0, // version, header length, service, total length
			0, 0, 0x40, 0, // id, "don't fragment"
			hopLimit, unix.IPPROTO_UDP, 0, 0, // time to live, protocol, header checksum
		)
	} else {
		packet = append(packet,
			0x60, 0, 0, 0, // version, class, flow label
			byte(length>>8), byte(length), unix.IPPROTO_UDP, hopLimit,
		)
	}
	addressesAt := len(packet)
	packet = append(packet, from.Addr().AsSlice()...)
	packet = append(packet, to.Addr().AsSlice()...)

	packet = binary.BigEndian.AppendUint16(packet, from.Port())
	packet = binary.BigEndian.AppendUint16(packet, to.Port())
	packet = binary.BigEndian.AppendUint16(packet, length)
	checksumAt := len(packet)
	packet = append(packet, 0, 0)
	packet = append(packet, payload...)
	binary.BigEndian.PutUint16(packet[checksumAt:], udpChecksum(packet[addressesAt:], length))
	return packet
}

// udpChecksum is that of RFC 768. data has the two addresses and then the datagram, of this length.
func udpChecksum(data []byte, length uint16) uint16 {
	sum := uint32(unix.IPPROTO_UDP) + uint32(length)
	for word := range slices.Chunk(data, 2) {
		sum += uint32(word[0]) << 8
		if len(word) == 2 {
			sum += uint32(word[1])
		}
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	if sum == 0xffff {
		return 0xffff // A checksum of 0 would mean that there is none.
	}
	return ^uint16(sum)
}
