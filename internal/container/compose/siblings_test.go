package compose

import (
	"net/netip"
	"testing"
)

func TestOnlyOtherServicesAreNeighbours(t *testing.T) {
	networks := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/8"), netip.MustParsePrefix("172.18.0.2/16")}
	for addr, want := range map[string]bool{
		"172.18.0.3": true,
		"172.18.0.2": false,
		"172.18.0.1": false,
		"172.19.0.3": false,
		"127.0.0.11": false,
	} {
		if got := isNeighbour(netip.MustParseAddr(addr), networks); got != want {
			t.Errorf("%s: got %v", addr, got)
		}
	}
}
