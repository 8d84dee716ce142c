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

// loopbackIndex is lo's in every namespace.
const loopbackIndex = 1

// Tune sets the sysctls of a namespace that Postern made itself. The caller's group must be mapped as 0.
func Tune() error {
	type sysctl struct{ name, value string }
	settings := []sysctl{
		// The task may bind any port.
		{"ipv4/ip_unprivileged_port_start", "0"},
		// A ping gets far enough to be recorded.
		{"ipv4/ping_group_range", "0 0"},
		// Loopback has no congestion, so it is spared the cost of the host's pacing.
		{"ipv4/tcp_congestion_control", "reno"},
	}
	if kernelHasIPv6() {
		// The host may have it off.
		settings = append(settings, sysctl{"ipv6/conf/all/disable_ipv6", "0"})
	}
	for _, setting := range settings {
		if err := os.WriteFile("/proc/sys/net/"+setting.name, []byte(setting.value), 0); err != nil {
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

// unrouteLoopback undoes as much of routeToLoopback as was done. It leaves lo up.
func unrouteLoopback(families []family) error {
	for _, f := range families {
		routeErr := ignoreAbsent(netlink.RouteDel(f.localDefault()))
		addrErr := ignoreAbsent(netlink.AddrDel(loopbackLink(), hostAddress(f.own)))
		if err := errors.Join(routeErr, addrErr); err != nil {
			return fmt.Errorf("remove the local default route from %s: %w", f.own, err)
		}
	}
	return nil
}

// ignoreAbsent drops the errors which say that a route or an address is not there.
func ignoreAbsent(err error) error {
	for _, absent := range []error{unix.ESRCH, unix.ENOENT, unix.EADDRNOTAVAIL, unix.ENXIO} {
		if errors.Is(err, absent) {
			return nil
		}
	}
	return err
}

func loopbackLink() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
}

// hostAddress is an address without a subnet, which can be used at once.
func hostAddress(addr netip.Addr) *netlink.Addr {
	alone := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
	return &netlink.Addr{IPNet: alone, Flags: unix.IFA_F_NODAD}
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// localDefault is `ip route add local default dev lo src OWN table main`.
func (f family) localDefault() *netlink.Route {
	bits := f.own.BitLen()
	return &netlink.Route{
		Type:      unix.RTN_LOCAL,
		Dst:       &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)},
		LinkIndex: loopbackIndex,
		Src:       f.own.AsSlice(),
		Scope:     netlink.SCOPE_HOST,
		Table:     unix.RT_TABLE_MAIN,
	}
}
