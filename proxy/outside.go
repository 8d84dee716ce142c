package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/postern/postern/ruleset"
)

// Outside takes the place of this machine's network and name service, for a Proxy
// that runs in the task's own closed namespace. Every field is required.
type Outside struct {
	// Dial connects to HOST:PORT. HOST is an address that has passed the rules, or else an upstream proxy.
	Dial func(ctx context.Context, address string) (*net.TCPConn, error)
	// Resolve returns the addresses of a target that has a name, and whether they count as those of [Siblings].
	Resolve func(context.Context, *ruleset.Set, ruleset.Target) (addrs []netip.Addr, isSibling bool, err error)
	// IsOwn reports whether an address needs a grant, as one of this machine's does, even if it is public.
	IsOwn func(netip.Addr) bool
	// IsShortFor reports whether a client that has looked up full may call it short, in its SNI or Host header.
	IsShortFor func(short, full ruleset.Host) bool
}

// errNoBridge refuses what would cross the loopback. The task shares that, and with raw sockets could read it and write to it.
var errNoBridge = errors.New("from a pod, the upstream proxy must be an http:// one that takes CONNECT to this port, or a SOCKS one")

// leadTo makes the dialer use nothing of this machine's network.
func (d *dialer) leadTo(outside *Outside) {
	d.outside = outside
	d.isOwn = outside.IsOwn
	d.connect = func(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
		return outside.Dial(ctx, addr.String())
	}
	d.upstreams.dial = func(ctx context.Context, _, address string) (net.Conn, error) {
		return outside.Dial(ctx, address)
	}
	d.upstreams.sharesLoopback = true
}

// findOutside is findRoute for a dialer with an Outside.
func (d *dialer) findOutside(ctx context.Context, rules *ruleset.Set, c call) (route, error) {
	way := route{call: c}
	chained := d.upstreams.byOpening[c.opening].carries(c.target)
	resolve := func(ctx context.Context, _ string) (addrs []netip.Addr, err error) {
		addrs, way.sibling, err = d.outside.Resolve(ctx, rules, c.target)
		return interleave(addrs), err
	}
	var addrs []netip.Addr
	var err error
	name := c.target.Host.Name()
	switch {
	case name == "":
		addrs = []netip.Addr{c.target.Host.Addr()}
	case chained:
		addrs = d.resolver.resolveIfKnown(ctx, name, resolve)
	default:
		addrs, err = resolve(ctx, name)
	}
	way.addrs = addrs
	way.chained = chained && !way.sibling
	return way, err
}
