package netns

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

// A container's namespace is not Postern's own, so it gets these rules too.
//
//	chain untrack (output, before NAT)
//	    everything                 notrack, which keeps the engine's NAT rules from applying
//	chain refuse, ahead of the rest
//	    a link other than lo       drop: the engine may add one at any time
//	    127.0.0.11, port 53        accept, for divert to take; count if udp
//	    127.0.0.11                 log, count, reject; or drop, if the kernel sent it
//	chain arrive (input)
//	    a link other than lo       drop
//	    127.0.0.11 but port 53     drop: a packet socket does not pass output
//
// Docker's resolver listens on two random ports of 127.0.0.11, and forwards
// lookups from the host's namespace whether or not the container has a link.

func containerChains(families []family) []chain {
	toResolver := ipv4().to(netip.MustParsePrefix("127.0.0.11/32"))
	udpQuery := slices.Concat(toResolver, protocol(unix.IPPROTO_UDP), toPort(53))
	tcpQuery := slices.Concat(toResolver, protocol(unix.IPPROTO_TCP), toPort(53))

	untrack := []rule{{&expr.Notrack{}}}

	refuse := []rule{slices.Concat(notLoopback(expr.MetaKeyOIF), drop())}
	refuse = append(refuse,
		slices.Concat(udpQuery, countQuery(), accept()),
		slices.Concat(tcpQuery, accept()),
		slices.Concat(toResolver, protocol(unix.IPPROTO_UDP), logAndReject(event.UDP)),
		slices.Concat(toResolver, fromProgram(), logAndReject(event.IP)),
		slices.Concat(toResolver, drop()),
	)
	refuse = append(refuse, refuseRules(families)...)

	arrive := []rule{
		slices.Concat(notLoopback(expr.MetaKeyIIF), drop()),
		slices.Concat(udpQuery, accept()),
		slices.Concat(tcpQuery, accept()),
		slices.Concat(toResolver, drop()),
	}

	return []chain{
		newDivertChain(divertRules(families)),
		newRefuseChain(refuse),
		{"untrack", nftables.ChainHookOutput, nftables.ChainPriorityRaw, nftables.ChainPolicyAccept, untrack},
		{"arrive", nftables.ChainHookInput, nftables.ChainPriorityMangle, nftables.ChainPolicyAccept, arrive},
	}
}

// containerFamilies leaves IPv6 out where the engine turned it off, and counts
// every address of lo as the container's own.
func containerFamilies() ([]family, error) {
	families := availableFamilies()
	disabled, _ := os.ReadFile("/proc/sys/net/ipv6/conf/lo/disable_ipv6") // It is absent if the kernel has no IPv6.
	if strings.HasPrefix(string(disabled), "1") {
		families = []family{ipv4()}
	}
	for i, f := range families {
		addrs, err := netlink.AddrList(loopbackLink(), f.domain)
		if err != nil {
			return nil, fmt.Errorf("list the addresses of lo: %w", err)
		}
		for _, a := range addrs {
			addr := toAddr(a.IP)
			if !addr.IsLoopback() && addr != f.own {
				families[i].aliases = append(families[i].aliases, addr)
			}
		}
	}
	return families, nil
}

// InstallInContainer is Install for a namespace that an engine made. It can be
// repeated once the earlier Holder and its Client are closed. outside has the
// container's links, and is nil if it never had any.
func InstallInContainer(outside *Namespace) (*Holder, error) {
	families, err := containerFamilies()
	if err != nil {
		return nil, err
	}
	h, err := newHolder(families, containerChains, outside)
	if err != nil {
		return nil, err
	}
	h.unansweredBefore, h.unansweredErr = unansweredConnections()
	return h, nil
}

// Seal gives the current namespace the route and the rules but no sockets, so
// everything is refused. Unlike a port, they are nothing a task can take first.
func Seal() error {
	families, err := containerFamilies()
	if err != nil {
		return err
	}
	if err := routeToLoopback(families); err != nil {
		return err
	}
	return loadRules(new(nftables.Conn), containerChains(families))
}

// Sealed reports whether the current namespace has Postern's rules.
func Sealed() bool { return hasTable(new(nftables.Conn)) }

// Unseal undoes as much of Seal as was done.
func Unseal() error {
	if err := unrouteLoopback(availableFamilies()); err != nil {
		return err
	}
	if !Sealed() {
		return nil
	}
	conn := new(nftables.Conn)
	conn.DelTable(table())
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("remove the nftables rules: %w", err)
	}
	return nil
}

// OpenLinks names the current namespace's links that could carry a packet
// away. Without CAP_NET_ADMIN, one that is down stays down.
func OpenLinks() ([]string, error) {
	links, err := netlink.LinkList()
	var names []string
	for _, link := range links {
		if isOpen(link) {
			names = append(names, link.Attrs().Name)
		}
	}
	return names, err
}

func isOpen(link netlink.Link) bool {
	return link.Attrs().Index != loopbackIndex && link.Attrs().Flags&net.FlagUp != 0
}
