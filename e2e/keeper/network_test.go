package keeper

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/container/keeper"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestPodIsClosedFromAddToAfterDel(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	serveEcho(p.World.Listen("203.0.113.9:80"))
	wantRefused := func() {
		t.Helper()
		_, err := p.Host.DialContext(p.context(), "tcp", "203.0.113.9:80")
		wantError(t, err, "refused")
	}
	testnet.Must(t, keeper.ClosePod(p.namespace, p.Dir))
	testnet.Must(t, keeper.CheckPod(p.Dir))
	wantRefused()
	wantError(t, keeper.ClosePod(pathOf(t, p.World), p.Dir), "earlier sandbox")
	wantError(t, keeper.ClosePod("/proc/self/ns/net", t.TempDir()), "the node's own network")

	testnet.Must(t, keeper.ReleasePod(p.Dir))
	wantRefused()
	testnet.Must(t, p.Host.Do(func() error {
		link, err := net.InterfaceByName("eth0")
		if err != nil {
			return err
		}
		addrs, err := link.Addrs()
		if link.Flags&net.FlagUp != 0 || len(addrs) != 2 {
			t.Errorf("the link came back as %s, with %s", link.Flags, addrs)
		}
		return err
	}))
	left, err := os.ReadDir(p.Dir)
	if len(left) > 0 || err != nil {
		t.Errorf("the folder still has %v (%v)", left, err)
	}
}

func TestLeftoversOfAKilledPluginAreNoObstacle(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	dir := t.TempDir()
	testnet.Must(t, os.WriteFile(filepath.Join(dir, "inside.net"), nil, 0o400))
	testnet.Must(t, keeper.ClosePod(pathOf(t, n.Host), dir))
	testnet.Must(t, keeper.CheckPod(dir))
	testnet.Must(t, keeper.ReleasePod(dir))
}

func TestPodWithALaterLinkGetsNoGateway(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.startKeeper()
	later := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "peer"}
	later.Name = "net1"
	later.Flags = net.FlagUp
	testnet.Must(t, p.Host.Do(func() error { return netlink.LinkAdd(later) }))
	wantError(t, keeper.CheckPod(p.Dir), "a way out: net1")
	_, err := keeper.BorrowPod(p.context(), p.LinkDir)
	wantError(t, err, "a way out: net1")
}
