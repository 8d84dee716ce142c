package ruleset

import (
	"net/netip"
	"slices"
)

// nonPublic lists the special-purpose ranges that netip has no predicate for.
// The documentation ranges are left out on purpose, so test networks can use them.
var nonPublic = []netip.Prefix{
	netip.MustParsePrefix("100.64.0.0/10"),  // carrier-grade NAT
	netip.MustParsePrefix("192.0.0.0/24"),   // IETF protocol assignments
	netip.MustParsePrefix("198.18.0.0/15"),  // benchmarking, and the default synthetic range
	netip.MustParsePrefix("240.0.0.0/4"),    // reserved, and broadcast
	netip.MustParsePrefix("64:ff9b:1::/48"), // site-local NAT64, whose layout is unknown
	netip.MustParsePrefix("100::/64"),       // discard
	netip.MustParsePrefix("fec0::/10"),      // site-local
}

var (
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	compatible  = netip.MustParsePrefix("::/96")
	translated  = netip.MustParsePrefix("::ffff:0:0:0/96")
	nat64       = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour   = netip.MustParsePrefix("2002::/16")
	teredo      = netip.MustParsePrefix("2001::/32")
)

// embedded returns the IPv4 address that an IPv6 address leads to through a
// transition mechanism, or else addr itself.
func embedded(addr netip.Addr) netip.Addr {
	if !addr.Is6() {
		return addr
	}
	b := addr.As16()
	switch {
	case addr.Is4In6(), compatible.Contains(addr), translated.Contains(addr), nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	case teredo.Contains(addr):
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	}
	return addr
}

// reachesLoopback includes the unspecified addresses, which Linux connects to
// loopback. :: and ::1 embed addresses in 0.0.0.0/8.
func reachesLoopback(addr netip.Addr) bool {
	addr = embedded(addr)
	return addr.IsLoopback() || thisNetwork.Contains(addr)
}

func isPublic(addr netip.Addr) bool {
	addr = embedded(addr)
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !reachesLoopback(addr) && !anyContains(nonPublic, addr)
}

func anyContains(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}
