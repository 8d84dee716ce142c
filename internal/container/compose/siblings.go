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
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return nil
	}
	networks, err := ownNetworks()
	if err != nil {
		return nil
	}
	var siblings []netip.Addr
	for _, addr := range addrs {
		if isNeighbour(addr.Unmap(), networks) {
			siblings = append(siblings, addr.Unmap())
		}
	}
	return siblings
}

// ownNetworks returns each of the gateway's addresses with the length of its network, as in 172.18.0.2/16.
func ownNetworks() ([]netip.Prefix, error) {
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	var networks []netip.Prefix
	for _, addr := range addrs {
		if network, err := netip.ParsePrefix(addr.IPNet.String()); err == nil {
			networks = append(networks, network)
		}
	}
	return networks, nil
}

// isNeighbour reports whether an address is another service's, on one of these networks.
func isNeighbour(addr netip.Addr, networks []netip.Prefix) bool {
	if !addr.IsGlobalUnicast() {
		return false
	}
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool {
		gateway := network.Addr()
		host := network.Masked().Addr().Next() // Engines give a network's first address to the host.
		return network.Contains(addr) && addr != gateway && addr != host
	})
}
