package compose

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/postern/postern/ruleset"
)

const lookupTimeout = 5 * time.Second

// Siblings returns the addresses of another service. With no engine to ask, that
// is a name without a dot which resolves onto one of the gateway's own networks.
func Siblings(host ruleset.Host) []netip.Addr {
	name := host.Name()
	if name == "" || strings.Contains(name, ".") {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addrs, lookupErr := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	own, ownErr := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if lookupErr != nil || ownErr != nil {
		return nil
	}
	var networks []netip.Prefix
	for _, a := range own {
		if prefix, err := netip.ParsePrefix(a.IPNet.String()); err == nil {
			networks = append(networks, prefix)
		}
	}
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !isNeighbour(addr, networks) })
}

// isNeighbour leaves out the gateway itself, and a network's first address,
// which engines give to the host. Each network is the gateway's address and a length.
func isNeighbour(addr netip.Addr, networks []netip.Prefix) bool {
	return addr.IsGlobalUnicast() && slices.ContainsFunc(networks, func(network netip.Prefix) bool {
		return network.Contains(addr) && addr != network.Addr() && addr != network.Masked().Addr().Next()
	})
}
