package netns

import (
	"net"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func TestRoutesAreRestoredDirectOnesFirst(t *testing.T) {
	const link, otherLink = 2, 3
	// The priorities only tell the routes apart.
	all := []netlink.Route{
		{Priority: 1, LinkIndex: link, Gw: net.IP{172, 18, 0, 1}},
		{Priority: 2, LinkIndex: link},
		{Priority: 3, LinkIndex: otherLink},
		{Priority: 4, LinkIndex: link, Table: unix.RT_TABLE_LOCAL},
		{Priority: 5, LinkIndex: link, Table: 100},
		{Priority: 6, MultiPath: []*netlink.NexthopInfo{{LinkIndex: otherLink}, {LinkIndex: otherLink}}},
	}
	routes, err := routesToRestore(all, link)
	must(t, err)
	var got []int
	for _, route := range routes {
		got = append(got, route.Priority)
	}
	if want := []int{2, 5, 1}; !slices.Equal(got, want) {
		t.Errorf("got the routes %v, want %v", got, want)
	}
	if _, err := routesToRestore(all, otherLink); err == nil {
		t.Error("accepted a link whose route could not be restored")
	}
}
