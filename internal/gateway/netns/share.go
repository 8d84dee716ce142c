package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Two namespaces share a localhost like this. The kernel holds the first packet of each
// connection to localhost until Postern has seen it. If the other namespace has a server
// on that port, Postern puts a relay in front of the packet. So a server can be reached
// from the moment that it listens, and a port without one refuses as it always does.

const (
	shareTable = "postern-share"
	shareQueue = 1
)

// From linux/netfilter/nfnetlink_queue.h.
const (
	queuePacket  = unix.NFNL_SUBSYS_QUEUE << 8
	queueVerdict = queuePacket | 1
	queueConfig  = queuePacket | 2

	attrPacketHeader = 1
	attrVerdict      = 2
	attrPayload      = 10

	configCommand = 1
	configParams  = 2
	configMask    = 4
	configFlags   = 5

	commandBind   = 1
	copyPacket    = 2
	flagFailOpen  = 1
	verdictAccept = 1
)

// ShareLocalhost starts to hold the current namespace's connections to its localhost. It returns
// the sockets for AdoptLocalhost, and can be called once. When they are closed, nothing is held.
func ShareLocalhost() ([]int, error) {
	queue, err := bindQueue()
	if err == nil {
		err = loadShareRules()
	}
	if err != nil {
		unix.Close(queue)
		return nil, fmt.Errorf("the kernel cannot queue packets, for which it needs nfnetlink_queue with nft_queue or xt_NFQUEUE: %w", err)
	}
	diag, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		unix.Close(queue)
		return nil, os.NewSyscallError("socket", err)
	}
	return []int{queue, diag}, nil
}

func bindQueue() (fd int, err error) {
	const headersSize = 80
	fd = -1
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return fd, err
	}
	defer conn.Close()
	request := queueMessage(queueConfig, []netlink.Attribute{
		{Type: configCommand, Data: []byte{commandBind, 0, 0, 0}},
		{Type: configParams, Data: append(bigEndian(headersSize), copyPacket)},
		{Type: configMask, Data: bigEndian(flagFailOpen)},
		{Type: configFlags, Data: bigEndian(flagFailOpen)},
	})
	request.Header.Flags |= netlink.Acknowledge
	if _, err := conn.Execute(request); err != nil {
		return fd, err
	}
	return duplicate(conn)
}

func bigEndian(value uint32) []byte { return binary.BigEndian.AppendUint32(nil, value) }

func queueMessage(kind netlink.HeaderType, attributes []netlink.Attribute) netlink.Message {
	encoded, _ := netlink.MarshalAttributes(attributes) // they are short
	header := []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, shareQueue}
	return netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request}, Data: append(header, encoded...)}
}

// loadShareRules has two spellings for the queue, since a kernel may have either.
func loadShareRules() error {
	if loadShareRulesWith(&expr.Queue{Num: shareQueue, Total: 1, Flag: expr.QueueFlagBypass}) == nil {
		return nil
	}
	const count, bypass = 1, 1
	var info xt.Unknown // struct xt_NFQ_info_v3
	for _, field := range []uint16{shareQueue, count, bypass, 0} {
		info = binary.NativeEndian.AppendUint16(info, field)
	}
	return loadShareRulesWith(&expr.Target{Name: "NFQUEUE", Rev: 3, Info: &info})
}

func loadShareRulesWith(enqueue expr.Any) error {
	nft, err := nftables.New()
	if err != nil {
		return err
	}
	opensConnection := tcpFlags(flagSYN|flagACK, flagSYN)
	table := nft.AddTable(&nftables.Table{Name: shareTable, Family: nftables.TableFamilyINet})
	hold := nft.AddChain(&nftables.Chain{
		Name: "hold", Table: table, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter,
	})
	for _, f := range availableFamilies() {
		nft.AddRule(&nftables.Rule{Table: table, Chain: hold, Exprs: slices.Concat(f.to(single(f.localhost)), opensConnection, rule{enqueue})})
	}
	return nft.Flush()
}

// Localhost is a namespace's localhost, seen from outside.
type Localhost struct {
	client      *Client
	queue, diag *os.File
}

// AdoptLocalhost takes over the sockets that ShareLocalhost made in the Client's namespace.
func (c *Client) AdoptLocalhost(sockets []*os.File) *Localhost {
	return &Localhost{client: c, queue: sockets[0], diag: sockets[1]}
}

// Serve calls prepare with the address of each new connection, and then lets that go on. It returns after Close.
func (l *Localhost) Serve(prepare func(netip.AddrPort)) {
	buffer := make([]byte, 4096)
	for {
		n, err := l.queue.Read(buffer)
		if errors.Is(err, unix.ENOBUFS) {
			continue // those packets have gone on
		}
		if err != nil {
			return
		}
		messages, _ := syscall.ParseNetlinkMessage(buffer[:n]) // the kernel wrote them
		for _, message := range messages {
			if message.Header.Type == queuePacket {
				l.release(message.Data, prepare)
			}
		}
	}
}

func (l *Localhost) release(message []byte, prepare func(netip.AddrPort)) {
	const familyHeader, idSize = 4, 4
	attributes, _ := netlink.UnmarshalAttributes(message[familyHeader:]) // the kernel wrote them
	verdict := bigEndian(verdictAccept)
	for _, attribute := range attributes {
		switch attribute.Type {
		case attrPacketHeader:
			verdict = append(verdict, attribute.Data[:idSize]...)
		case attrPayload:
			if destination := destinationOf(attribute.Data); destination.IsValid() {
				prepare(destination)
			}
		}
	}
	_ = send(l.queue, queueMessage(queueVerdict, []netlink.Attribute{{Type: attrVerdict, Data: verdict}})) // the next read fails too
}

// destinationOf reads the start of a TCP packet to localhost. The result is invalid if that is cut short or has IPv6 options.
func destinationOf(packet []byte) netip.AddrPort {
	const shortest, ipv6Header, nextHeader = 40, 40, 6
	if len(packet) < shortest {
		return netip.AddrPort{}
	}
	addr, start := ipv4().localhost, int(packet[0]&0x0f)*4
	if packet[0]>>4 == 6 {
		addr, start = ipv6().localhost, ipv6Header
	}
	if len(packet) < start+4 || addr.Is6() && packet[nextHeader] != unix.IPPROTO_TCP {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(packet[start+2:]))
}

func send(socket *os.File, message netlink.Message) error {
	message.Header.Length = uint32(unix.NLMSG_HDRLEN + len(message.Data))
	encoded, err := message.MarshalBinary()
	if err == nil {
		_, err = socket.Write(encoded)
	}
	return err
}

// Listens reports whether a connection to an address would find a listener. It is not safe for concurrent use.
func (l *Localhost) Listens(addr netip.AddrPort) bool {
	// This is struct inet_diag_req_v2, for the one socket that the kernel would choose.
	const size, port, source, cookie = 56, 8, 12, 48
	request := make([]byte, size)
	request[0] = unix.AF_INET
	if addr.Addr().Is6() {
		request[0] = unix.AF_INET6
	}
	request[1] = unix.IPPROTO_TCP
	binary.BigEndian.PutUint16(request[port:], addr.Port())
	copy(request[source:], addr.Addr().AsSlice())
	copy(request[cookie:], slices.Repeat([]byte{0xff}, size-cookie))
	if send(l.diag, netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request}, Data: request}) != nil {
		return false
	}
	reply := make([]byte, 1024)
	n, _ := l.diag.Read(reply)
	messages, _ := syscall.ParseNetlinkMessage(reply[:max(n, 0)])
	return len(messages) > 0 && messages[0].Header.Type == unix.SOCK_DIAG_BY_FAMILY
}

// Listen takes an address of the localhost, even if connections to an earlier listener linger there.
func (l *Localhost) Listen(addr netip.AddrPort) (*net.TCPListener, error) {
	return l.client.listen(addr)
}

// Dial connects to a server in the namespace.
func (l *Localhost) Dial(addr netip.AddrPort, timeout time.Duration) (*net.TCPConn, error) {
	return l.client.Dial(addr, timeout)
}

// Close ends Serve.
func (l *Localhost) Close() {
	l.queue.Close()
	l.diag.Close()
}
