package netns

import (
	"encoding/binary"
	"errors"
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
//	    127.0.0.11, port 53        accept, for divert to take
//	    127.0.0.11                 log, count, reject
//	chain arrive (input)
//	    a link other than lo       drop
//	    127.0.0.11 but port 53     drop: a packet socket does not pass output
//
// Docker's resolver listens on two random ports of 127.0.0.11, and forwards
// lookups from the host's namespace whether or not the container has a link.

var engineResolver = netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 0, 0, 11}), 32)

func containerChains(families []family) chains {
	open := func(name string, hook *nftables.ChainHook, priority *nftables.ChainPriority) *nftables.Chain {
		return &nftables.Chain{Table: table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: priority}
	}
	drop := rule{&expr.Verdict{Kind: expr.VerdictDrop}}
	dropOtherLinks := func(link expr.MetaKey) rule {
		return append(rule{
			&expr.Meta{Key: link, Register: 1},
			&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: binary.NativeEndian.AppendUint32(nil, loopbackIndex)},
		}, drop...)
	}
	toResolver := func(rest ...rule) rule { return append(ipv4.to(engineResolver), slices.Concat(rest...)...) }
	queries := []rule{toResolver(protocol(unix.IPPROTO_UDP), toPort(53), accept()), toResolver(protocol(unix.IPPROTO_TCP), toPort(53), accept())}

	all := boxChains(families)
	all[refuse] = slices.Concat([]rule{dropOtherLinks(expr.MetaKeyOIF)}, queries,
		[]rule{toResolver(protocol(unix.IPPROTO_UDP), logAndReject(event.UDP)), toResolver(logAndReject(event.IP))}, all[refuse])
	all[open("untrack", nftables.ChainHookOutput, nftables.ChainPriorityRaw)] = []rule{{&expr.Notrack{}}}
	all[open("arrive", nftables.ChainHookInput, nftables.ChainPriorityMangle)] = slices.Concat(
		[]rule{dropOtherLinks(expr.MetaKeyIIF)}, queries, []rule{toResolver(drop)})
	return all
}

// containerFamilies leaves IPv6 out where the engine turned it off, and counts
// every address of lo as the container's own.
func containerFamilies() ([]family, error) {
	families := availableFamilies()
	if off, _ := os.ReadFile("/proc/sys/net/ipv6/conf/lo/disable_ipv6"); strings.HasPrefix(string(off), "1") {
		families = families[:1]
	}
	for i, f := range families {
		addrs, err := netlink.AddrList(loopbackLink(), f.domain)
		if err != nil {
			return nil, fmt.Errorf("list the addresses of lo: %w", err)
		}
		for _, a := range addrs {
			if addr := toAddr(a.IP); !addr.IsLoopback() && addr != f.own {
				families[i].aliases = append(families[i].aliases, addr)
			}
		}
	}
	return families, nil
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// InstallInContainer is Install for a namespace that an engine made. It can be
// repeated once the earlier Holder and its Client are closed.
func InstallInContainer() (*Holder, error) {
	families, err := containerFamilies()
	if err != nil {
		return nil, err
	}
	return newHolder(families, containerChains)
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
func Sealed() bool {
	_, err := new(nftables.Conn).ListTableOfFamily(table.Name, table.Family)
	return err == nil
}

// Unseal undoes as much of Seal as was done.
func Unseal() error {
	for _, f := range availableFamilies() {
		if err := errors.Join(ignoreAbsent(netlink.RouteDel(f.localDefault())), ignoreAbsent(netlink.AddrDel(loopbackLink(), hostAddress(f.own)))); err != nil {
			return fmt.Errorf("remove the local default route from %s: %w", f.own, err)
		}
	}
	if !Sealed() {
		return nil
	}
	conn := new(nftables.Conn)
	conn.DelTable(table)
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("remove the nftables rules: %w", err)
	}
	return nil
}

func ignoreAbsent(err error) error {
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.ENXIO) {
		return nil
	}
	return err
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
