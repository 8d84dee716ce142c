// Package netns turns a network namespace into one whose only route leads to
// Postern's sockets, and hands those to a process outside it.
//
// A Holder stays in the namespace; a Client is the supervisor's end.
package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// family holds what differs between IPv4 and IPv6.
type family struct {
	domain  int
	nfproto byte
	// own is the box's address. It is not loopback, so AI_ADDRCONFIG sees a network.
	own netip.Addr
	// aliases are the addresses that a container had before, which stay its own.
	aliases []netip.Addr
	// gateway is where Postern's listeners are bound.
	gateway   netip.Addr
	localhost netip.Addr
	loopback  netip.Prefix
	// destinationOffset is where an IP header holds the destination.
	destinationOffset uint32
}

// The addresses come from ranges that no real destination has (RFC 7335, RFC 4193).
var (
	ipv4 = family{
		domain: unix.AF_INET, nfproto: unix.NFPROTO_IPV4, destinationOffset: 16,
		own: netip.MustParseAddr("192.0.0.2"), gateway: netip.MustParseAddr("192.0.0.1"),
		localhost: netip.MustParseAddr("127.0.0.1"), loopback: netip.MustParsePrefix("127.0.0.0/8"),
	}
	ipv6 = family{
		domain: unix.AF_INET6, nfproto: unix.NFPROTO_IPV6, destinationOffset: 24,
		own: netip.MustParseAddr("fd70:6f73:7465::2"), gateway: netip.MustParseAddr("fd70:6f73:7465::1"),
		localhost: netip.IPv6Loopback(), loopback: netip.MustParsePrefix("::1/128"),
	}
)

// The listeners have ports that IANA left unassigned, so the task can bind 53, 80 and the rest.
const (
	proxyPort = 4
	dnsPort   = 6
)

// Resolver returns the address to put in resolv.conf. Any but 127.0.0.1 and ::1 would do.
func Resolver() netip.Addr { return ipv4.gateway }

// availableFamilies leaves IPv6 out only where the kernel has none, so that nothing can use it.
func availableFamilies() []family {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		return []family{ipv4}
	}
	unix.Close(fd)
	return []family{ipv4, ipv6}
}

// Tune sets the sysctls of a namespace that Postern made itself: the task may
// bind any port, ping gets far enough to be recorded, and IPv6 is on although
// the host may have it off. Loopback has no congestion, so it is spared the cost
// of the host's pacing. The caller's group must be mapped as 0.
func Tune() error {
	settings := [][2]string{{"ipv4/ip_unprivileged_port_start", "0"}, {"ipv4/ping_group_range", "0 0"}, {"ipv4/tcp_congestion_control", "reno"}}
	if len(availableFamilies()) > 1 {
		settings = append(settings, [2]string{"ipv6/conf/all/disable_ipv6", "0"})
	}
	for _, setting := range settings {
		if err := os.WriteFile("/proc/sys/net/"+setting[0], []byte(setting[1]), 0); err != nil {
			return err
		}
	}
	return nil
}

// routeToLoopback makes every address local. Without the box's own address as
// the source, a packet's source would equal its destination, and replies to
// it would be refused in their turn.
func routeToLoopback(families []family) error {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	lo := loopbackLink()
	if err := handle.LinkSetUp(lo); err != nil {
		return fmt.Errorf("bring up lo: %w", err)
	}
	for _, f := range families {
		if err := handle.AddrReplace(lo, hostAddress(f.own)); err != nil {
			return fmt.Errorf("add %s to lo: %w", f.own, err)
		}
		if err := handle.RouteReplace(f.localDefault()); err != nil {
			return fmt.Errorf("add the local default route from %s: %w", f.own, err)
		}
	}
	return nil
}

const loopbackIndex = 1

func loopbackLink() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
}

func hostAddress(addr netip.Addr) *netlink.Addr {
	return &netlink.Addr{IPNet: &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}, Flags: unix.IFA_F_NODAD}
}

func (f family) localDefault() *netlink.Route {
	bits := f.own.BitLen()
	return &netlink.Route{
		LinkIndex: loopbackIndex, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: unix.RT_TABLE_MAIN, Src: f.own.AsSlice(),
		Dst: &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)},
	}
}
