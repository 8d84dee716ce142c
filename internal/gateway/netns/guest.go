package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"unsafe"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/wire"
)

// A guest's packets enter a box's namespace through a veth pair, both of whose ends
// are in the box. The pump (pump.go) stands for the guest at one end, and the rules
// judge what comes out of the other. A tap device would need /dev/net/tun.
//
// The link has no ARP. Such a link sends every frame to its own hardware address,
// so the guest's card has the same one.
//
//	chain guest (prerouting, before divert)
//	    from another link          accept
//	    not the guest's address    log, count, drop
//	    tcp                        accept
//	    udp port 53                count, accept
//	    udp | icmp | the rest      log, count, reject
//
// What this chain accepts goes on to the box's own rules, which also gain one that
// lets replies out to the guest.

// What the guest's network card must be set to.
const (
	GuestMAC = "02:00:00:00:00:03"
	GuestMTU = 65520
)

const (
	guestChain = "guest"
	guestLink  = "guest0"
	pumpLink   = "guest1"
)

// GuestAddrs returns the guest's addresses, IPv4 first.
func GuestAddrs() []netip.Addr { return []netip.Addr{ipv4().guest(), ipv6().guest()} }

// GuestLocalhost returns the address at which a guest finds the listeners of ListenOnLocalhost.
func GuestLocalhost() netip.Addr { return ipv4().own }

func (f family) guest() netip.Addr { return f.own.Next() }

// LinkGuest gives a box's namespace a link for a guest. It returns a socket that
// carries one Ethernet frame in each datagram. Call it before the sockets are served.
func (c *Client) LinkGuest() (*os.File, error) {
	reply, files, err := c.request(opLinkGuest)
	if err != nil || len(files) != 1 {
		wire.CloseAll(files)
		return nil, errors.Join(errors.New("cannot give the guest a network"), err)
	}
	c.Rules = reply.Rules
	c.baseline = reply
	c.hasGuest = true
	return files[0], nil
}

// linkGuest returns the guest's end of the pump.
func (h *Holder) linkGuest() (int, error) {
	if h.outside != nil {
		return 0, errors.New("only a box can have a guest")
	}
	families := availableFamilies()
	if err := answerEveryRefusal(); err != nil {
		return 0, err
	}
	link, peer, err := addGuestLink(families)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return 0, errors.New("this kernel has no veth links")
	}
	if err != nil {
		return 0, err
	}
	if err := loadRules(h.nft, guestChains(families, link.Attrs().Index)); err != nil {
		return 0, err
	}
	h.hasGuest = true
	return startPump(peer.Attrs().Index)
}

// answerEveryRefusal lifts the limits on ICMP errors. Without its error, a guest's program would wait.
func answerEveryRefusal() error {
	if err := os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0); err != nil || !kernelHasIPv6() {
		return err
	}
	const reservedType = "255" // The list cannot be set to nothing.
	return os.WriteFile("/proc/sys/net/ipv6/icmp/ratemask", []byte(reservedType), 0)
}

func addGuestLink(families []family) (link, peer netlink.Link, err error) {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = guestLink
	attributes.MTU = GuestMTU
	attributes.NumTxQueues = 1
	attributes.NumRxQueues = 1
	attributes.HardwareAddr, _ = net.ParseMAC(GuestMAC) // The constant is well formed.
	pair := netlink.NewVeth(attributes)
	pair.PeerName = pumpLink
	if err := netlink.LinkAdd(pair); err != nil {
		return nil, nil, err
	}
	peer, err = netlink.LinkByName(pumpLink)
	if err != nil {
		return nil, nil, err
	}
	for _, end := range []netlink.Link{pair, peer} {
		if err := errors.Join(netlink.LinkSetARPOff(end), netlink.LinkSetUp(end)); err != nil {
			return nil, nil, fmt.Errorf("bring up %s: %w", end.Attrs().Name, err)
		}
	}
	for _, f := range families {
		route := &netlink.Route{LinkIndex: pair.Index, Dst: hostAddress(f.guest()).IPNet, Src: f.own.AsSlice(), Scope: netlink.SCOPE_LINK}
		if err := netlink.RouteAdd(route); err != nil {
			return nil, nil, fmt.Errorf("add the route to %s: %w", f.guest(), err)
		}
	}
	// The guest's lookups at systemd's 127.0.0.53 come this way too. Nothing listens on this namespace's loopback.
	if err := os.WriteFile("/proc/sys/net/ipv4/conf/"+guestLink+"/route_localnet", []byte("1"), 0); err != nil {
		return nil, nil, err
	}
	return pair, peer, fillInChecksums(guestLink)
}

// fillInChecksums stops a link from leaving checksums to hardware, since the guest checks them.
func fillInChecksums(name string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	type ethtoolValue struct{ command, data uint32 }
	request := struct {
		name  [unix.IFNAMSIZ]byte
		value *ethtoolValue
		_     [16]byte // the rest of struct ifreq
	}{value: &ethtoolValue{command: unix.ETHTOOL_STXCSUM, data: 0}}
	copy(request.name[:], name)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return fmt.Errorf("turn off checksum offload on %s: %w", name, errno)
	}
	return nil
}

func guestChains(families []family, linkIndex int) []chain {
	judge := []rule{slices.Concat(notLink(expr.MetaKeyIIF, linkIndex), accept())}
	var replies []rule
	for _, f := range families {
		judge = append(judge, slices.Concat(f.notFrom(f.guest()), logAndCount(event.IP), drop()))
		replies = append(replies, slices.Concat(f.to(single(f.guest())), accept()))
	}
	judge = append(judge,
		slices.Concat(protocol(unix.IPPROTO_TCP), accept()),
		slices.Concat(protocol(unix.IPPROTO_UDP), toPort(53), countQuery(), accept()),
		slices.Concat(protocol(unix.IPPROTO_UDP), logAndReject(event.UDP)),
		slices.Concat(protocol(unix.IPPROTO_ICMP), logAndReject(event.ICMP)),
		slices.Concat(protocol(unix.IPPROTO_ICMPV6), logAndReject(event.ICMP)),
		logAndReject(event.IP),
	)
	beforeDivert := nftables.ChainPriorityRef(*nftables.ChainPriorityMangle - 1)
	return append(boxChains(families, replies...),
		chain{guestChain, nftables.ChainHookPrerouting, beforeDivert, nftables.ChainPolicyDrop, judge})
}
