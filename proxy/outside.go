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
	// Resolve says where a target leads, whether it has a name or an address.
	Resolve func(context.Context, *ruleset.Set, ruleset.Target) (Destination, error)
	// IsOwn reports whether an address needs a grant, as one of this machine's does, even if it is public.
	IsOwn func(netip.Addr) bool
	// IsShortFor reports whether a client that has looked up full may call it short, in its SNI or Host header.
	IsShortFor func(short, full ruleset.Host) bool
}

// Destination is where a target leads. The rules have yet to check its addresses.
type Destination struct {
	Addrs []netip.Addr
	// IsSibling says that they count as those of [Siblings].
	IsSibling bool
	// Refusal, if it has a Reason, refuses the addresses even if the rules would let them pass.
	Refusal ruleset.Decision
}

// errNoBridge refuses what would cross the loopback. The task shares that, and with raw sockets could read it and write to it.
var errNoBridge = errors.New("the upstream proxy refused CONNECT to this port or needs TLS, and a pod has no other way through it")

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
	chained := d.upstreams.byOpening[c.opening].carries(c.target)
	var found Destination
	var err error
	name := c.target.Host.Name()
	if chained && name != "" {
		d.resolver.resolveIfKnown(ctx, name, func(ctx context.Context, _ string) (_ []netip.Addr, err error) {
			found, err = d.outside.Resolve(ctx, rules, c.target)
			return found.Addrs, err
		})
	} else {
		found, err = d.outside.Resolve(ctx, rules, c.target)
	}
	return route{call: c, addrs: interleave(found.Addrs), sibling: found.IsSibling, chained: chained && !found.IsSibling, refusal: found.Refusal}, err
}
