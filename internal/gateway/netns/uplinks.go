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

// Uplinks moves a container's links to a namespace of Postern's, and back. A
// link that moves loses its configuration, so that is noted and made again.
// Uplinks is not safe for concurrent use.
type Uplinks struct {
	Inside, Outside *Namespace
	taken           []uplink
	// dropped are deleted, but their addresses stay on the container's lo until GiveBack.
	dropped []uplink
}

type uplink struct {
	name       string
	addrs      []netlink.Addr
	routes     []netlink.Route
	neighbours []netlink.Neigh
}

// Take moves out every link that is up, and returns how many. Their addresses
// also go to the container's lo, where its servers may be bound to them.
func (u *Uplinks) Take() (int, error) {
	links, err := u.Inside.links.LinkList()
	if err != nil {
		return 0, fmt.Errorf("list the links: %w", err)
	}
	// All are noted first, because a route may depend on another link.
	var found []uplink
	for _, link := range links {
		if !isOpen(link) {
			continue
		}
		l, err := note(u.Inside.links, link)
		if err != nil {
			return 0, fmt.Errorf("read the configuration of %s: %w", l.name, err)
		}
		// An engine gives out a name or an address again only after a disconnect.
		if err := u.drop(func(old uplink) bool { return old.name == l.name || slices.ContainsFunc(l.addresses(), old.has) }); err != nil {
			return 0, err
		}
		found = append(found, l)
	}
	for _, l := range found {
		if err := l.move(u.Inside, u.Outside); err != nil {
			// The kernel refuses before it changes anything.
			return 0, err
		}
		u.taken = append(u.taken, l)
		if err := errors.Join(l.configure(u.Outside.links), l.alias(u.Inside.links.AddrReplace)); err != nil {
			return 0, err
		}
	}
	return len(found), nil
}

// Drop deletes the taken links that have one of these addresses. An engine that
// disconnects a network looks for the link inside, and so cannot do it.
func (u *Uplinks) Drop(addrs []netip.Addr) error {
	return u.drop(func(l uplink) bool { return slices.ContainsFunc(addrs, l.has) })
}

func (u *Uplinks) drop(stale func(uplink) bool) error {
	for i := slices.IndexFunc(u.taken, stale); i >= 0; i = slices.IndexFunc(u.taken, stale) {
		l := u.taken[i]
		link, err := u.Outside.links.LinkByName(l.name)
		if err == nil {
			err = u.Outside.links.LinkDel(link)
		}
		if _, deleted := errors.AsType[netlink.LinkNotFoundError](err); err != nil && !deleted {
			return fmt.Errorf("delete the disconnected link %s: %w", l.name, err)
		}
		u.taken, u.dropped = slices.Delete(u.taken, i, i+1), append(u.dropped, l)
	}
	return nil
}

// GiveBack undoes Take. After an error, it can be called again for the rest.
func (u *Uplinks) GiveBack() error {
	for _, l := range u.dropped {
		if err := ignoreAbsent(l.alias(u.Inside.links.AddrDel)); err != nil {
			return err
		}
	}
	u.dropped = nil
	for len(u.taken) > 0 {
		l := u.taken[0]
		err := l.move(u.Outside, u.Inside)
		// The engine deletes a link when it disconnects the container from a network.
		_, deleted := errors.AsType[netlink.LinkNotFoundError](err)
		if err != nil && !deleted {
			return err
		}
		u.taken = u.taken[1:]
		err = ignoreAbsent(l.alias(u.Inside.links.AddrDel))
		if !deleted {
			err = errors.Join(err, l.configure(u.Inside.links))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Park takes the links down, so that they claim no address that the engine gives out again.
func (u *Uplinks) Park() {
	for _, l := range u.taken {
		if link, err := u.Outside.links.LinkByName(l.name); err == nil {
			_ = u.Outside.links.LinkSetDown(link) // it may have been deleted since
		}
	}
}

// Resume undoes Park, for the links that are left.
func (u *Uplinks) Resume() error {
	for _, l := range u.taken {
		err := l.configure(u.Outside.links)
		if _, deleted := errors.AsType[netlink.LinkNotFoundError](err); err != nil && !deleted {
			return err
		}
	}
	return nil
}

// Names returns the names of the links that were taken.
func (u *Uplinks) Names() []string {
	var names []string
	for _, l := range u.taken {
		names = append(names, l.name)
	}
	return names
}

// Addrs returns the addresses of the links that were taken.
func (u *Uplinks) Addrs() []netip.Addr {
	var addrs []netip.Addr
	for _, l := range u.taken {
		addrs = append(addrs, l.addresses()...)
	}
	slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return cmp.Compare(a.BitLen(), b.BitLen()) })
	return addrs
}

func (l uplink) addresses() []netip.Addr {
	var addrs []netip.Addr
	for _, a := range l.addrs {
		addrs = append(addrs, toAddr(a.IP))
	}
	return addrs
}

func (l uplink) has(addr netip.Addr) bool { return slices.Contains(l.addresses(), addr) }

// note leaves out what the kernel makes by itself when a link comes up.
func note(h *netlink.Handle, link netlink.Link) (uplink, error) {
	l, index := uplink{name: link.Attrs().Name}, link.Attrs().Index
	addrs, addrErr := h.AddrList(link, netlink.FAMILY_ALL)
	routes, routeErr := h.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	neighbours, neighbourErr := h.NeighList(index, netlink.FAMILY_ALL)
	for _, r := range routes {
		if slices.ContainsFunc(r.MultiPath, func(hop *netlink.NexthopInfo) bool { return hop.LinkIndex == index }) {
			return l, fmt.Errorf("the route to %s has several next hops, which Postern could not restore", r.Dst)
		}
	}
	l.addrs = slices.DeleteFunc(addrs, func(a netlink.Addr) bool { return a.IP.To4() == nil && a.IP.IsLinkLocalUnicast() })
	l.routes = slices.DeleteFunc(routes, func(r netlink.Route) bool { return r.LinkIndex != index || r.Table == unix.RT_TABLE_LOCAL })
	l.neighbours = slices.DeleteFunc(neighbours, func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 })
	// A gateway must be reachable before a route can name it.
	slices.SortStableFunc(l.routes, func(a, b netlink.Route) int { return cmp.Compare(len(a.Gw), len(b.Gw)) })
	return l, errors.Join(addrErr, routeErr, neighbourErr)
}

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

func (l uplink) alias(change func(netlink.Link, *netlink.Addr) error) error {
	for _, a := range l.addrs {
		if err := change(loopbackLink(), hostAddress(toAddr(a.IP))); err != nil {
			return fmt.Errorf("change %s on lo: %w", a.IP, err)
		}
	}
	return nil
}

// configure can be repeated.
func (l uplink) configure(h *netlink.Handle) error {
	link, err := h.LinkByName(l.name)
	if err == nil {
		err = h.LinkSetUp(link)
	}
	if err != nil {
		return fmt.Errorf("bring up %s: %w", l.name, err)
	}
	for _, a := range l.addrs {
		if a.IP.To4() == nil {
			a.Flags = a.Flags&unix.IFA_F_NOPREFIXROUTE | unix.IFA_F_NODAD
		} else if a.Broadcast == nil {
			a.Broadcast = net.IPv4zero // or the library would make one up
		}
		if err := h.AddrReplace(link, &a); err != nil {
			return fmt.Errorf("add %s to %s: %w", a.IPNet, l.name, err)
		}
	}
	for _, n := range l.neighbours {
		n.LinkIndex = link.Attrs().Index
		if err := h.NeighSet(&n); err != nil {
			return fmt.Errorf("add the neighbour %s to %s: %w", n.IP, l.name, err)
		}
	}
	for _, r := range l.routes {
		r.LinkIndex, r.Flags = link.Attrs().Index, r.Flags&unix.RTNH_F_ONLINK
		if err := h.RouteAppend(&r); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("add the route to %s over %s: %w", r.Dst, l.name, err)
		}
	}
	return nil
}
