package netns

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

// QueryConn is the resolver's UDP side; it implements dnsguard.PacketConn for one
// reading goroutine. It takes queries from the kernel in batches, and sends the
// replies to a batch together.
//
// A reply must come from whatever address and port was asked. A socket bound to 53
// would take that port from the task, and NAT would need connection tracking, so
// replies are written whole to a raw socket.
type QueryConn struct {
	queries *net.UDPConn
	replies *os.File
	// rawQueries and rawReplies are their descriptors.
	rawQueries, rawReplies syscall.RawConn

	// taken counts the datagrams that were read.
	taken atomic.Uint64
	// lastDrops is the socket's count of drops when the Client last looked.
	lastDrops uint32
	// inbox is nil until the first query comes, which spares a start its memory.
	inbox *inbox

	// mu guards the rest, because a reply that had to wait comes from another goroutine.
	mu     sync.Mutex
	outbox outbox
	// holding says that the reader has more queries at hand, and will send the replies after those.
	holding bool
}

// newQueryConn closes queries, of which it makes a copy, and keeps replies.
func newQueryConn(queries, replies *os.File) (*QueryConn, error) {
	defer queries.Close()
	rawReplies, err := replies.SyscallConn()
	if err != nil {
		return nil, err
	}
	udp, err := adoptUDP(queries)
	if err != nil {
		return nil, err
	}
	rawQueries, err := udp.SyscallConn()
	return &QueryConn{queries: udp, replies: replies, rawQueries: rawQueries, rawReplies: rawReplies}, err
}

// ReadQuery reads one datagram and where it was going.
func (c *QueryConn) ReadQuery(buffer []byte) (int, event.Flow, error) {
	if c.inbox == nil || c.inbox.isEmpty() {
		if err := c.nextBatch(); err != nil {
			return 0, event.Flow{}, err
		}
	}
	query, source, control := c.inbox.next()
	destination, ok := originalDestination(control)
	if !ok {
		return 0, event.Flow{}, errors.New("a query came without its destination")
	}
	return copy(buffer, query), event.Flow{Proto: event.UDP, Source: source, Destination: destination}, nil
}

// nextBatch sends the replies that were held, and waits for more queries.
func (c *QueryConn) nextBatch() error {
	c.setHolding(false)
	var receiveErr error
	err := c.rawQueries.Read(func(fd uintptr) bool {
		receiveErr = c.receive(fd)
		return !errors.Is(receiveErr, unix.EAGAIN)
	})
	if err := cmp.Or(err, receiveErr); err != nil {
		return err
	}
	c.setHolding(true)
	return nil
}

func (c *QueryConn) receive(fd uintptr) error {
	if c.inbox == nil && !isReadable(fd) {
		return unix.EAGAIN
	}
	if c.inbox == nil {
		c.inbox = newInbox()
	}
	count, err := c.inbox.receive(fd)
	c.taken.Add(uint64(count))
	return err
}

func (c *QueryConn) setHolding(holding bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = holding
	_ = c.rawReplies.Control(c.outbox.send) // It fails only once the Client is closed.
}

// WriteReply sends a datagram back along a query's flow, at the latest when the reader needs more queries.
func (c *QueryConn) WriteReply(reply []byte, query event.Flow) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outbox.add(udpPacket(query.Destination, query.Source, reply), query.Source.Addr())
	if c.holding {
		return nil
	}
	return c.rawReplies.Control(c.outbox.send)
}

// originalDestination reads a datagram's one control message, which holds a sockaddr.
func originalDestination(control []byte) (netip.AddrPort, bool) {
	if len(control) < unix.SizeofCmsghdr {
		return netip.AddrPort{}, false
	}
	_, data, _, err := unix.ParseOneSocketControlMessage(control)
	var raw rawAddress
	copy(raw[:], data)
	destination := raw.addrPort()
	return destination, err == nil && destination.IsValid()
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
