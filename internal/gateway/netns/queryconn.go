package netns

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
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
	raw     syscall.RawConn
}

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
	return &QueryConn{queries: udp, replies: replies, raw: raw}, nil
}

// ReadQuery reads one datagram and where it was going.
func (c *QueryConn) ReadQuery(buffer []byte) (int, event.Flow, error) {
	var control [64]byte
	n, controlLength, _, source, err := c.queries.ReadMsgUDPAddrPort(buffer, control[:])
	if err != nil {
		return 0, event.Flow{}, err
	}
	// The one control message is the original destination, as a sockaddr.
	header, data, _, err := unix.ParseOneSocketControlMessage(control[:controlLength])
	var destination netip.Addr
	switch {
	case err == nil && header.Level == unix.SOL_IP && len(data) >= unix.SizeofSockaddrInet4:
		destination = netip.AddrFrom4([4]byte(data[4:]))
	case err == nil && header.Level == unix.SOL_IPV6 && len(data) >= unix.SizeofSockaddrInet6:
		destination = netip.AddrFrom16([16]byte(data[8:]))
	default:
		return 0, event.Flow{}, errors.New("a query came without its destination")
	}
	return n, event.Flow{Proto: event.UDP, Source: source, Destination: netip.AddrPortFrom(destination, binary.BigEndian.Uint16(data[2:]))}, nil
}

// WriteReply sends a datagram back along a query's flow.
func (c *QueryConn) WriteReply(reply []byte, query event.Flow) error {
	packet := udpPacket(query.Destination, query.Source, reply)
	to := sockaddr(netip.AddrPortFrom(query.Source.Addr(), 0))
	var sendErr error
	err := c.raw.Control(func(fd uintptr) { sendErr = unix.Sendto(int(fd), packet, unix.MSG_DONTWAIT, to) })
	return errors.Join(err, sendErr)
}

// udpPacket builds an IP packet. The kernel fills in IPv4's length and checksum.
func udpPacket(from, to netip.AddrPort, payload []byte) []byte {
	const hopLimit, udpHeader, longestIPHeader = 64, 8, 40
	length := uint16(udpHeader + len(payload))
	packet := make([]byte, 0, longestIPHeader+int(length))
	if from.Addr().Is4() {
		packet = append(packet, 0x45, 0, 0, 0, 0, 0, 0x40, 0, hopLimit, unix.IPPROTO_UDP, 0, 0)
	} else {
		packet = append(packet, 0x60, 0, 0, 0, byte(length>>8), byte(length), unix.IPPROTO_UDP, hopLimit)
	}
	addresses := len(packet)
	packet = append(append(packet, from.Addr().AsSlice()...), to.Addr().AsSlice()...)
	for _, field := range [...]uint16{from.Port(), to.Port(), length, 0} {
		packet = binary.BigEndian.AppendUint16(packet, field)
	}
	checksumAt := len(packet) - 2
	packet = append(packet, payload...)

	sum := uint32(unix.IPPROTO_UDP) + uint32(length)
	for i, b := range packet[addresses:] {
		sum += uint32(b) << (8 * (1 - i%2))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	if sum != 0xffff { // a checksum of 0 is sent as all ones
		sum = ^sum
	}
	binary.BigEndian.PutUint16(packet[checksumAt:], uint16(sum))
	return packet
}
