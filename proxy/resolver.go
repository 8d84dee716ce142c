package proxy

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/ruleset"
)

const (
	// chainedLookupTimeout is short, because behind a company proxy the host's
	// resolver often knows nothing of the outside.
	chainedLookupTimeout = 2 * time.Second
	// maxAddresses bounds how many of a name's addresses are tried.
	maxAddresses = 16
)

// resolver finds the addresses of the hosts that the task connects to.
type resolver struct {
	// lookup returns a name's addresses, and how long they may be kept.
	lookup func(ctx context.Context, name string) ([]netip.Addr, time.Duration, error)
	cache  answerCache
}

// lookupOnHost asks the host's own name service.
func lookupOnHost(ctx context.Context, name string) ([]netip.Addr, time.Duration, error) {
	var watcher ttlWatcher
	service := &net.Resolver{PreferGo: true, Dial: watcher.dial}
	addrs, err := service.LookupNetIP(ctx, "ip", name)
	return addrs, watcher.ttl(), err
}

// resolve returns h's addresses, alternating between the families. For a
// connection that an upstream proxy will make, finding none is no error.
func (r *resolver) resolve(ctx context.Context, h ruleset.Host, chained bool) ([]netip.Addr, error) {
	name := h.Name()
	switch {
	case name == "":
		return []netip.Addr{h.Addr()}, nil
	case name == ruleset.HostName:
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	case strings.Contains(name, "."):
		name += "." // no search domain may turn it into another name
	}
	if addrs := r.cache.get(name); addrs != nil {
		return addrs, nil
	}
	if chained {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, chainedLookupTimeout)
		defer cancel()
	}
	addrs, ttl, err := r.lookup(ctx, name)
	if err != nil && !chained {
		return nil, err
	}
	addrs = interleave(addrs)
	r.cache.put(name, addrs, ttl)
	return addrs, nil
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
