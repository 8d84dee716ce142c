package engine

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/ruleset"
)

const (
	// siblingsLifetime bounds both how stale an address can be and how often a task can make Postern ask.
	siblingsLifetime = time.Second
	siblingsTimeout  = 5 * time.Second
)

// Siblings knows the containers that share a network with one container.
type Siblings struct {
	engine *Engine
	id     string

	mu    sync.Mutex
	read  time.Time
	hosts map[ruleset.Host][]netip.Addr
}

// Siblings returns those of the container with this id.
func (e *Engine) Siblings(id string) *Siblings { return &Siblings{engine: e, id: id} }

// Resolve returns the addresses of the siblings with this name, alias or
// address. While the engine does not answer, there are none.
func (s *Siblings) Resolve(host ruleset.Host) []netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Every connection comes here, and most go to the world. A name with a dot
	// that was no sibling's is not worth asking about so often.
	lifetime := siblingsLifetime
	if s.hosts[host] == nil && strings.Contains(host.Name(), ".") {
		lifetime *= 30
	}
	if time.Since(s.read) > lifetime {
		ctx, cancel := context.WithTimeout(context.Background(), siblingsTimeout)
		defer cancel()
		running, _ := s.engine.Running(ctx)
		s.hosts, s.read = siblingHosts(s.id, running), time.Now()
	}
	return s.hosts[host]
}

func siblingHosts(id string, running []Container) map[ruleset.Host][]netip.Addr {
	self := slices.IndexFunc(running, func(c Container) bool { return c.ID == id })
	if self < 0 {
		return nil
	}
	hosts := make(map[ruleset.Host][]netip.Addr)
	for _, c := range running {
		for network, endpoint := range c.NetworkSettings.Networks {
			if _, shared := running[self].NetworkSettings.Networks[network]; !shared || c.ID == id {
				continue
			}
			for _, addr := range []netip.Addr{endpoint.IPAddress, endpoint.GlobalIPv6Address} {
				if !addr.IsValid() {
					continue
				}
				hosts[ruleset.AddrHost(addr)] = []netip.Addr{addr}
				for _, name := range append([]string{c.Name}, endpoint.Aliases...) {
					// An alias that looks like an address must not stand in for it.
					if host, err := ruleset.ParseHost(name); err == nil && host.Name() != "" && !slices.Contains(hosts[host], addr) {
						hosts[host] = append(hosts[host], addr)
					}
				}
			}
		}
	}
	return hosts
}
