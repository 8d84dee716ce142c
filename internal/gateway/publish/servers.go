package publish

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// endpoint is a TCP or UDP port of one address.
type endpoint struct {
	protocol uint8
	addr     netip.AddrPort
}

func (e endpoint) String() string {
	if e.protocol == unix.IPPROTO_UDP {
		return "UDP port " + e.addr.String()
	}
	return "TCP port " + e.addr.String()
}

// server is a TCP listener, or a UDP socket that is not connected.
type server struct {
	endpoint
	// onlyIPv6 says that a server on :: takes no IPv4.
	onlyIPv6 bool
	// onOneLink says that it has used SO_BINDTODEVICE. The only link in a pod is lo.
	onOneLink bool
}

// takes reports whether the server would get what arrives from outside for one of the pod's addresses.
func (s server) takes(addr netip.Addr) bool {
	bound := s.addr.Addr()
	switch {
	case s.onOneLink:
		return false
	case !bound.IsUnspecified():
		return bound == addr
	case bound.Is4():
		return addr.Is4()
	default:
		return addr.Is6() || !s.onlyIPv6
	}
}

// From linux/inet_diag.h.
const (
	// The size of struct inet_diag_req_v2, and an offset in it.
	diagRequestSize, diagStates = 56, 4
	// The size of struct inet_diag_msg, and offsets in it.
	diagReplySize, diagPort, diagAddress, diagLink = 72, 4, 8, 40
	attrOnlyIPv6                                   = 11
)

// listServers asks a NETLINK_SOCK_DIAG socket for its namespace's servers. Unlike
// /proc/net/tcp, that does not go through all of the machine's connections.
func listServers(diag *netlink.Conn, protocol, family uint8) ([]server, error) {
	state := unix.BPF_TCP_LISTEN
	if protocol == unix.IPPROTO_UDP {
		state = unix.BPF_TCP_CLOSE
	}
	request := make([]byte, diagRequestSize)
	request[0] = family
	request[1] = protocol
	binary.NativeEndian.PutUint32(request[diagStates:], 1<<state)
	header := netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}
	replies, err := diag.Execute(netlink.Message{Header: header, Data: request})
	if err != nil {
		return nil, fmt.Errorf("list the pod's sockets of IP protocol %d: %w", protocol, err)
	}
	var servers []server
	for _, reply := range replies {
		if len(reply.Data) >= diagReplySize {
			servers = append(servers, parseServer(protocol, reply.Data))
		}
	}
	return servers, nil
}

func parseServer(protocol uint8, reply []byte) server {
	addr := netip.AddrFrom4([4]byte(reply[diagAddress:]))
	if reply[0] == unix.AF_INET6 {
		addr = netip.AddrFrom16([16]byte(reply[diagAddress:])).Unmap()
	}
	s := server{
		endpoint:  endpoint{protocol, netip.AddrPortFrom(addr, binary.BigEndian.Uint16(reply[diagPort:]))},
		onOneLink: binary.NativeEndian.Uint32(reply[diagLink:]) != 0,
	}
	attributes, _ := netlink.UnmarshalAttributes(reply[diagReplySize:]) // The kernel wrote them.
	for _, attribute := range attributes {
		if attribute.Type == attrOnlyIPv6 {
			s.onlyIPv6 = attribute.Data[0] != 0
		}
	}
	return s
}
