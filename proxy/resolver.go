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

// chainedLookupTimeout is short, because behind a company proxy the host's
// resolver often knows nothing of the outside.
const chainedLookupTimeout = 2 * time.Second

// resolver asks the host's own name service.
type resolver struct {
	cache answerCache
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
	var watcher ttlWatcher
	addrs, err := (&net.Resolver{PreferGo: true, Dial: watcher.dial}).LookupNetIP(ctx, "ip", name)
	if err != nil && !chained {
		return nil, err
	}
	addrs = interleave(addrs)
	r.cache.put(name, addrs, watcher.ttl())
	return addrs, nil
}

func interleave(addrs []netip.Addr) []netip.Addr {
	var preferred, other, all []netip.Addr
	for _, addr := range addrs {
		if addr = addr.Unmap(); addr.Is4() == addrs[0].Unmap().Is4() {
			preferred = append(preferred, addr)
		} else {
			other = append(other, addr)
		}
	}
	for i := range max(len(preferred), len(other)) {
		for _, family := range [][]netip.Addr{preferred, other} {
			if i < len(family) && len(all) < maxAttempts {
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
		o.addrs, o.read = o.addrs[:0], time.Now()
		for _, a := range found {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				o.addrs = append(o.addrs, prefix.Addr().Unmap())
			}
		}
	}
	return slices.Contains(o.addrs, addr)
}
