package keeper

import (
	"net/netip"
	"slices"
)

// Bridges are the addresses that the nodes have within the range of the pods.
// Each node has a block of that range, and the address at Offset in its block.
type Bridges struct {
	Pods      netip.Prefix `json:"pods"`
	BlockBits int          `json:"block_bits"`
	Offset    int          `json:"offset"`
}

func (b Bridges) contain(addr netip.Addr) bool {
	bridge := netip.PrefixFrom(addr, b.BlockBits).Masked().Addr()
	for range b.Offset {
		bridge = bridge.Next()
	}
	return b.Pods.Contains(addr) && addr == bridge
}

// Place reports whether an address is in a range of Services or pods, and whether it is the API server's or a node's.
func (c Cluster) Place(addr netip.Addr) (reachable, guarded bool) {
	hasAddr := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	isBridge := slices.ContainsFunc(c.Bridges, func(b Bridges) bool { return b.contain(addr) })
	return slices.ContainsFunc(c.Reachable, hasAddr), isBridge || slices.ContainsFunc(c.Guarded, hasAddr)
}
