package netns

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// uplink is the configuration of one of a container's links, which the kernel
// forgets when the link moves to another namespace.
type uplink struct {
	name       string
	addrs      []netlink.Addr
	routes     []netlink.Route
	neighbours []netlink.Neigh
}

func readUplink(h *netlink.Handle, link netlink.Link) (uplink, error) {
	index := link.Attrs().Index
	addrs, err := h.AddrList(link, netlink.FAMILY_ALL)
	if err != nil {
		return uplink{}, err
	}
	everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	routes, err := h.RouteListFiltered(netlink.FAMILY_ALL, everyTable, netlink.RT_FILTER_TABLE)
	if err != nil {
		return uplink{}, err
	}
	routes, err = routesToRestore(routes, index)
	if err != nil {
		return uplink{}, err
	}
	neighbours, err := h.NeighList(index, netlink.FAMILY_ALL)
	if err != nil {
		return uplink{}, err
	}
	// The kernel makes these again by itself when the link comes up.
	isIPv6LinkLocal := func(a netlink.Addr) bool { return a.IP.To4() == nil && a.IP.IsLinkLocalUnicast() }
	isLearnt := func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 }
	return uplink{
		name:       link.Attrs().Name,
		addrs:      slices.DeleteFunc(addrs, isIPv6LinkLocal),
		routes:     routes,
		neighbours: slices.DeleteFunc(neighbours, isLearnt),
	}, nil
}

// routesToRestore returns the routes over one link, in an order in which they can be added.
func routesToRestore(all []netlink.Route, linkIndex int) ([]netlink.Route, error) {
	var routes []netlink.Route
	for _, route := range all {
		for _, hop := range route.MultiPath {
			if hop.LinkIndex == linkIndex {
				return nil, fmt.Errorf("the route to %s has several next hops, which Postern could not restore", route.Dst)
			}
		}
		// The kernel fills the local table by itself.
		if route.LinkIndex == linkIndex && route.Table != unix.RT_TABLE_LOCAL {
			routes = append(routes, route)
		}
	}
	// A gateway must be reachable before a route can name it.
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return cmp.Compare(len(a.Gw), len(b.Gw)) })
	return routes, nil
}

func (l uplink) addresses() []netip.Addr {
	var addrs []netip.Addr
	for _, a := range l.addrs {
		addrs = append(addrs, toAddr(a.IP))
	}
	return addrs
}

func (l uplink) hasAnyOf(addrs []netip.Addr) bool {
	return slices.ContainsFunc(l.addresses(), func(own netip.Addr) bool { return slices.Contains(addrs, own) })
}

// isDeleted reports whether an error says that a link no longer exists.
func isDeleted(err error) bool {
	_, deleted := errors.AsType[netlink.LinkNotFoundError](err)
	return deleted
}

// move changes nothing if it fails.
func (l uplink) move(from, to *Namespace) error {
	link, err := from.links.LinkByName(l.name)
	if err == nil {
		err = from.links.LinkSetNsFd(link, int(to.file.Fd()))
	}
	if err != nil {
		return fmt.Errorf("move the link %s: %w", l.name, err)
	}
	return nil
}

func (l uplink) delete(ns *Namespace) error {
	link, err := ns.links.LinkByName(l.name)
	if err == nil {
		err = ns.links.LinkDel(link)
	}
	if err != nil && !isDeleted(err) {
		return fmt.Errorf("delete the disconnected link %s: %w", l.name, err)
	}
	return nil
}

// addAliases gives the link's addresses to lo.
func (l uplink) addAliases(ns *Namespace) error {
	for _, addr := range l.addresses() {
		if err := ns.links.AddrReplace(loopbackLink(), hostAddress(addr)); err != nil {
			return fmt.Errorf("add %s to lo: %w", addr, err)
		}
	}
	return nil
}

// removeAliases undoes as much of addAliases as is left.
func (l uplink) removeAliases(ns *Namespace) error {
	for _, addr := range l.addresses() {
		if err := ignoreAbsent(ns.links.AddrDel(loopbackLink(), hostAddress(addr))); err != nil {
			return fmt.Errorf("remove %s from lo: %w", addr, err)
		}
	}
	return nil
}

// configure brings the link up in the namespace that it is in. It can be repeated.
func (l uplink) configure(ns *Namespace) error {
	link, err := ns.links.LinkByName(l.name)
	if err == nil {
		err = ns.links.LinkSetUp(link)
	}
	if err != nil {
		return fmt.Errorf("bring up %s: %w", l.name, err)
	}
	if err := l.addAddresses(ns); err != nil {
		return err
	}
	for _, neighbour := range l.neighbours {
		neighbour.LinkIndex = link.Attrs().Index
		if err := ns.links.NeighSet(&neighbour); err != nil {
			return fmt.Errorf("add the neighbour %s to %s: %w", neighbour.IP, l.name, err)
		}
	}
	for _, route := range l.routes {
		route.LinkIndex = link.Attrs().Index
		route.Flags &= unix.RTNH_F_ONLINK // The other flags report a state, and cannot be set.
		if err := ns.links.RouteAppend(&route); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("add the route to %s over %s: %w", route.Dst, l.name, err)
		}
	}
	return nil
}

func (l uplink) addAddresses(ns *Namespace) error {
	link, err := ns.links.LinkByName(l.name)
	if err != nil {
		return fmt.Errorf("find %s: %w", l.name, err)
	}
	for _, addr := range l.addrs {
		if addr.IP.To4() == nil {
			addr.Flags = addr.Flags&unix.IFA_F_NOPREFIXROUTE | unix.IFA_F_NODAD
		} else if addr.Broadcast == nil {
			addr.Broadcast = net.IPv4zero // Otherwise the library would make one up.
		}
		if err := ns.links.AddrReplace(link, &addr); err != nil {
			return fmt.Errorf("add %s to %s: %w", addr.IPNet, l.name, err)
		}
	}
	return nil
}
