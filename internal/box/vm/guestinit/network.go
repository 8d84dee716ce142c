package guestinit

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/gateway/owner"
)

const card = "eth0"

func (s *server) setUpNetwork() error {
	err := errors.Join(
		setSysctl("net/ipv4/ip_unprivileged_port_start", "0"),
		setSysctl("net/ipv4/ping_group_range", "0 2147483647"),
		// The card must send nothing unasked, since the host would record that as a refusal.
		setSysctl("net/ipv6/conf/"+card+"/accept_ra", "0"),
		setSysctl("net/ipv6/conf/"+card+"/addr_gen_mode", "1"))
	if err == nil {
		err = s.setUpLinks()
	}
	if err == nil {
		err = errors.Join(s.startFinder(), s.relayPublished())
	}
	if err != nil {
		return fmt.Errorf("set up the network: %w", err)
	}
	return nil
}

func setSysctl(name, value string) error { return os.WriteFile("/proc/sys/"+name, []byte(value), 0) }

func (s *server) setUpLinks() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	link, err := netlink.LinkByName(card)
	if err != nil {
		return err
	}
	err = errors.Join(netlink.LinkSetUp(loopback),
		netlink.LinkSetARPOff(link), netlink.LinkSetMTU(link, netns.GuestMTU), netlink.LinkSetUp(link))
	for _, addr := range netns.GuestAddrs() {
		if err == nil && (addr.Is4() || s.setup.IPv6) {
			err = addAddress(link, addr)
		}
	}
	if err != nil {
		return err
	}
	return divertStubResolver(link)
}

// divertStubResolver sends systemd's 127.0.0.53 to the host, since some programs ask there. A listener would take port 53 from the task.
func divertStubResolver(link netlink.Link) error {
	stub := &net.IPNet{IP: net.IPv4(127, 0, 0, 53), Mask: net.CIDRMask(32, 32)}
	route := &netlink.Route{LinkIndex: link.Attrs().Index, Dst: stub, Src: netns.GuestAddrs()[0].AsSlice(), Table: unix.RT_TABLE_LOCAL}
	return errors.Join(setSysctl("net/ipv4/conf/"+card+"/route_localnet", "1"), netlink.RouteAdd(route))
}

// addAddress also sends all of the address's family to the link. That has no ARP, so the route needs no gateway.
func addAddress(link netlink.Link, addr netip.Addr) error {
	bits := addr.BitLen()
	own := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(bits, bits)}
	everywhere := &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}
	return errors.Join(
		netlink.AddrAdd(link, &netlink.Addr{IPNet: own, Flags: unix.IFA_F_NODAD}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: everywhere}))
}

func (s *server) startFinder() error {
	diag, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	proc, err := os.Open("/proc")
	s.owner = owner.New(os.NewFile(uintptr(diag), "diag"), proc)
	return err
}

func (s *server) find(flow event.Flow) event.Process {
	if original, isRelayed := s.relayed.Load(flow.Source); isRelayed {
		flow, _ = original.(event.Flow)
	}
	return s.owner.Find(flow)
}
