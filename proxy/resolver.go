package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/ruleset"
)

const (
	// chainedLookupTimeout is short, because behind a company proxy the host's
	// resolver often knows nothing of the outside.
	chainedLookupTimeout = 2 * time.Second
	// hastyLookupTimeout replaces it once that resolver has left a query unanswered.
	// The names that it does know are still checked, as it answers for those at once.
	hastyLookupTimeout = 200 * time.Millisecond
	// maxAddresses bounds how many of a name's addresses are tried.
	maxAddresses = 16
)

// resolver finds the addresses of the hosts that the task connects to.
type resolver struct {
	// lookup returns a name's addresses, and how long they may be kept.
	lookup func(ctx context.Context, name string) ([]netip.Addr, time.Duration, error)
	// hasMoved reports whether the name service has changed since the last call.
	hasMoved func() bool
	cache    answerCache
	// unanswered holds an empty answer for each name whose lookup has just timed out.
	unanswered answerCache
	// dropsNames is set when a lookup for an upstream proxy's connection has timed out.
	dropsNames atomic.Bool
}

func (c *answerCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers = nil
}

// lookUp asks the host's own name service.
func (n *nameServers) lookUp(ctx context.Context, name string) ([]netip.Addr, time.Duration, error) {
	var watcher ttlWatcher
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		return watcher.dial(ctx, network, n.replace(address))
	}
	service := &net.Resolver{PreferGo: true, Dial: dial}
	addrs, err := service.LookupNetIP(ctx, "ip", name)
	return addrs, watcher.ttl(), err
}

// resolve returns h's addresses, alternating between the families. For a
// connection that an upstream proxy will make, finding none is no error.
func (r *resolver) resolve(ctx context.Context, h ruleset.Host, chained bool) ([]netip.Addr, error) {
	if r.hasMoved() {
		r.cache.clear()
		r.unanswered.clear()
		r.dropsNames.Store(false)
	}
	name := h.Name()
	switch {
	case name == "":
		return []netip.Addr{h.Addr()}, nil
	case name == ruleset.HostName:
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	case strings.Contains(name, "."):
		name += "." // no search domain may turn it into another name
	}
	if chained {
		return r.resolveIfKnown(ctx, name, r.resolveName), nil
	}
	return r.resolveName(ctx, name)
}

func (r *resolver) resolveName(ctx context.Context, name string) ([]netip.Addr, error) {
	if addrs := r.cache.get(name); addrs != nil {
		return addrs, nil
	}
	addrs, ttl, err := r.lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	addrs = interleave(addrs)
	r.cache.put(name, addrs, ttl)
	return addrs, nil
}

// resolveIfKnown keeps a resolver that drops outside names from delaying every connection.
func (r *resolver) resolveIfKnown(ctx context.Context, name string, resolve func(context.Context, string) ([]netip.Addr, error)) []netip.Addr {
	if r.unanswered.get(name) != nil {
		return nil
	}
	timeout := chainedLookupTimeout
	if r.dropsNames.Load() {
		timeout = hastyLookupTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addrs, err := resolve(ctx, name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsTimeout {
		r.dropsNames.Store(true)
		r.unanswered.put(name, []netip.Addr{}, maxCacheTime)
	}
	return addrs
}

// interleave starts with the family of the first address, and keeps at most maxAddresses.
func interleave(addrs []netip.Addr) []netip.Addr {
	var preferred, other, all []netip.Addr
	for _, addr := range addrs {
		addr = addr.Unmap()
		if addr.Is4() == addrs[0].Unmap().Is4() {
			preferred = append(preferred, addr)
		} else {
			other = append(other, addr)
		}
	}
	for i := range max(len(preferred), len(other)) {
		for _, family := range [][]netip.Addr{preferred, other} {
			if i < len(family) && len(all) < maxAddresses {
				all = append(all, family[i])
			}
		}
	}
	return all
}

// ownAddresses knows the host's addresses, as of at most a second ago.
type ownAddresses struct {
	mu    sync.Mutex
	addrs []netip.Addr
	read  time.Time
}

// contains errs towards refusal: if the host cannot say, every address is its own.
func (o *ownAddresses) contains(addr netip.Addr) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.read) > time.Second {
		found, err := net.InterfaceAddrs()
		if err != nil {
			return true
		}
		o.read = time.Now()
		o.addrs = o.addrs[:0]
		for _, a := range found {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				o.addrs = append(o.addrs, prefix.Addr().Unmap())
			}
		}
	}
	return slices.Contains(o.addrs, addr)
}
