package testnet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Addresses of the closed network.
var (
	HostAddr     = netip.MustParseAddr("198.51.100.2")
	HostAddr6    = netip.MustParseAddr("2001:db8:1::2")
	ResolverAddr = netip.MustParseAddr("203.0.113.53")
)

// worldRanges are all the world's own: a server can listen on any address in them.
var worldRanges = []string{"203.0.113.0/24", "10.20.0.0/16", "169.254.7.7/32", "2001:db8:2::/64"}

// Net is one test's network: a host, where Postern and the user are, and the
// world beyond it. Tests that each have their own can run in parallel.
type Net struct {
	Host, World *Namespace
	// Home and Workspace, which is in it, belong to User.
	Home, Workspace string
	// Env is the environment of commands; a test may add to it.
	Env []string

	tb       testing.TB
	resolver *resolver
}

// Namespace is a network namespace.
type Namespace struct {
	tb   testing.TB
	file *os.File
	// fuseClosed keeps the commands that start here from opening /dev/fuse.
	fuseClosed bool
}

// New makes a Net that lasts until the test ends.
func New(tb testing.TB) *Net {
	tb.Helper()
	if Root() == "" {
		tb.Fatal("the package's TestMain must call testnet.Main")
	}
	n := &Net{tb: tb, Host: newNamespace(tb), World: newNamespace(tb)}
	n.linkHostToWorld()
	n.resolver = startResolver(tb, n.World)

	dir, err := os.MkdirTemp(Root(), "net")
	Must(tb, err)
	Must(tb, os.Chmod(dir, 0o755))
	n.Home = filepath.Join(dir, "home")
	n.Workspace = filepath.Join(n.Home, "project")
	n.Mkdir(n.Workspace)
	n.Env = []string{
		"HOME=" + n.Home, "USER=" + User, "LANG=C.UTF-8", "TERM=xterm",
		"PATH=" + filepath.Dir(Binary()) + ":/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
	}
	return n
}

// For returns the same network for a subtest. Failures go to that, and what it starts ends with it.
func (n *Net) For(tb testing.TB) *Net {
	shared := *n
	shared.tb = tb
	shared.Env = slices.Clone(n.Env)
	shared.Host = &Namespace{tb: tb, file: n.Host.file, fuseClosed: n.Host.fuseClosed}
	shared.World = &Namespace{tb: tb, file: n.World.file}
	return &shared
}

// linkHostToWorld joins the two by a veth pair, and makes the world the host's default route.
func (n *Net) linkHostToWorld() {
	n.tb.Helper()
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "eth0", PeerNamespace: netlink.NsFd(n.World.file.Fd())}
	veth.Name = "eth0"
	Must(n.tb, n.Host.Do(func() error { return netlink.LinkAdd(veth) }))

	gateway := HostAddr.Prev()
	gateway6 := HostAddr6.Prev()
	Must(n.tb, n.World.Do(func() error { return raiseLinks(gateway, gateway6) }))
	Must(n.tb, n.World.Do(claimWorld))
	Must(n.tb, n.Host.Do(func() error { return raiseLinks(HostAddr, HostAddr6) }))
	for _, via := range []netip.Addr{gateway, gateway6} {
		Must(n.tb, n.Host.Do(func() error { return netlink.RouteAdd(&netlink.Route{Gw: via.AsSlice()}) }))
	}
}

func newNamespace(tb testing.TB) *Namespace {
	ns := &Namespace{tb: tb}
	Must(tb, onThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		ns.file, err = os.Open("/proc/thread-self/ns/net")
		return err
	}))
	tb.Cleanup(func() { ns.file.Close() })
	// IPv6 addresses are then usable at once, and a server can listen on any of the world's.
	for setting, value := range map[string]string{"conf/default/accept_dad": "0", "ip_nonlocal_bind": "1"} {
		Must(tb, ns.Do(func() error { return os.WriteFile("/proc/sys/net/ipv6/"+setting, []byte(value), 0) }))
	}
	return ns
}

// raiseLinks brings up the current namespace's links, and gives eth0 the addresses.
func raiseLinks(v4, v6 netip.Addr) error {
	for _, name := range []string{"lo", "eth0"} {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}); err != nil {
			return err
		}
	}
	link, err := netlink.LinkByName("eth0")
	if err != nil {
		return err
	}
	subnet4 := &net.IPNet{IP: v4.AsSlice(), Mask: net.CIDRMask(24, 32)}
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: subnet4}); err != nil {
		return err
	}
	subnet6 := &net.IPNet{IP: v6.AsSlice(), Mask: net.CIDRMask(64, 128)}
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: subnet6, Flags: unix.IFA_F_NODAD})
}

// claimWorld makes every address of worldRanges local to the current namespace.
func claimWorld() error {
	const loopbackIndex = 1
	for _, cidr := range worldRanges {
		_, prefix, err := net.ParseCIDR(cidr)
		if err != nil {
			return err
		}
		route := &netlink.Route{
			LinkIndex: loopbackIndex,
			Dst:       prefix,
			Type:      unix.RTN_LOCAL,
			Table:     unix.RT_TABLE_LOCAL,
			Scope:     netlink.SCOPE_HOST,
		}
		if err := netlink.RouteAdd(route); err != nil {
			return fmt.Errorf("claim %s: %w", cidr, err)
		}
	}
	return nil
}

// onThread runs f on a thread that is thrown away afterwards.
func onThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // the main thread cannot be thrown away
			defer runtime.UnlockOSThread()
			result <- onThread(f)
			return
		}
		result <- f()
	}()
	return <-result
}

// Do runs f in the namespace. Sockets that f opens and processes that it starts stay there.
func (ns *Namespace) Do(f func() error) error {
	return onThread(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return f()
	})
}

// Listen listens on a TCP ADDRESS:PORT until the test ends.
func (ns *Namespace) Listen(address string) net.Listener {
	ns.tb.Helper()
	var listener net.Listener
	Must(ns.tb, ns.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	ns.tb.Cleanup(func() { listener.Close() })
	return listener
}

// DialContext connects to a numeric address from the namespace.
func (ns *Namespace) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = ns.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Must ends the test if err is not nil.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
