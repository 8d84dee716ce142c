package netns

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Uplinks moves a container's links to a namespace of Postern's, and back. A
// link that moves loses its configuration, so that is read first and made again.
// Uplinks is not safe for concurrent use.
type Uplinks struct {
	Inside, Outside *Namespace
	taken           []uplink
	// dropped are deleted, but their addresses stay on the container's lo until GiveBack.
	dropped []uplink
}

// Take moves out every link that is up, and returns how many. Their addresses
// also go to the container's lo, where its servers may be bound to them.
func (u *Uplinks) Take() (int, error) {
	// All are read before any moves, because a route may depend on another link.
	found, err := readOpenLinks(u.Inside)
	if err != nil {
		return 0, err
	}
	for _, l := range found {
		// An engine gives out a name or an address again only after a disconnect.
		replaced := func(old uplink) bool { return old.name == l.name || old.hasAnyOf(l.addresses()) }
		if err := u.drop(replaced); err != nil {
			return 0, err
		}
	}
	for _, l := range found {
		if err := l.move(u.Inside, u.Outside); err != nil {
			return 0, err
		}
		u.taken = append(u.taken, l)
		configureErr := l.configure(u.Outside)
		aliasErr := l.addAliases(u.Inside)
		if err := errors.Join(configureErr, aliasErr); err != nil {
			return 0, err
		}
	}
	return len(found), nil
}

func readOpenLinks(ns *Namespace) ([]uplink, error) {
	links, err := ns.links.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list the links: %w", err)
	}
	var found []uplink
	for _, link := range links {
		if !isOpen(link) {
			continue
		}
		l, err := readUplink(ns.links, link)
		if err != nil {
			return nil, fmt.Errorf("read the configuration of %s: %w", link.Attrs().Name, err)
		}
		found = append(found, l)
	}
	return found, nil
}

// Drop deletes the taken links that have one of these addresses. An engine that
// disconnects a network looks for the link inside, and so cannot do it.
func (u *Uplinks) Drop(addrs []netip.Addr) error {
	return u.drop(func(l uplink) bool { return l.hasAnyOf(addrs) })
}

func (u *Uplinks) drop(stale func(uplink) bool) error {
	for {
		i := slices.IndexFunc(u.taken, stale)
		if i < 0 {
			return nil
		}
		if err := u.taken[i].delete(u.Outside); err != nil {
			return err
		}
		u.dropped = append(u.dropped, u.taken[i])
		u.taken = slices.Delete(u.taken, i, i+1)
	}
}

// GiveBack undoes Take. After an error, it can be called again for the rest.
func (u *Uplinks) GiveBack() error {
	for _, l := range u.dropped {
		if err := l.removeAliases(u.Inside); err != nil {
			return err
		}
	}
	u.dropped = nil
	for len(u.taken) > 0 {
		l := u.taken[0]
		err := l.move(u.Outside, u.Inside)
		// The engine deletes a link when it disconnects the container from a network.
		deleted := isDeleted(err)
		if err != nil && !deleted {
			return err
		}
		u.taken = u.taken[1:]
		err = l.removeAliases(u.Inside)
		if !deleted {
			err = errors.Join(err, l.configure(u.Inside))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// FindUplinks returns the Uplinks that another process has taken.
func FindUplinks(inside, outside *Namespace) (*Uplinks, error) {
	taken, err := readOpenLinks(outside)
	return &Uplinks{Inside: inside, Outside: outside, taken: taken}, err
}

// GiveBackDown returns the links with their addresses, for whoever made them to take apart. They
// stay down, so a task that still runs cannot use them. A link that cannot go back is deleted.
func (u *Uplinks) GiveBackDown() error {
	for _, l := range u.taken {
		if err := l.move(u.Outside, u.Inside); err == nil {
			_ = l.addAddresses(u.Inside) // They only tell the link's maker which of its own rules to remove.
		} else if err := l.delete(u.Outside); err != nil {
			return err
		}
	}
	u.taken = nil
	return nil
}

// Park takes the links down, so that they claim no address that the engine gives out again.
func (u *Uplinks) Park() {
	for _, l := range u.taken {
		if link, err := u.Outside.links.LinkByName(l.name); err == nil {
			_ = u.Outside.links.LinkSetDown(link) // It may have been deleted since.
		}
	}
}

// Resume undoes Park, for the links that are left.
func (u *Uplinks) Resume() error {
	for _, l := range u.taken {
		if err := l.configure(u.Outside); err != nil && !isDeleted(err) {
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

// Addrs returns the addresses of the links that were taken, IPv4 first.
func (u *Uplinks) Addrs() []netip.Addr {
	var addrs []netip.Addr
	for _, l := range u.taken {
		addrs = append(addrs, l.addresses()...)
	}
	slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return cmp.Compare(a.BitLen(), b.BitLen()) })
	return addrs
}
