package container

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/internal/container/engine"
	"github.com/postern/postern/ruleset"
)

const (
	// siblingLifetime bounds both how stale an address can be and how often a task can make Postern ask.
	siblingLifetime = time.Second
	// outsiderLifetime is for a name with a dot that was no sibling's. Every
	// connection is looked up here, and most of them go to such names.
	outsiderLifetime = 30 * time.Second
)

// Siblings returns a resolver of the other containers on this one's networks,
// or nil if no engine knows them. The resolver takes a name, an alias or an
// address, and is safe for concurrent use.
func (c *Container) Siblings() func(ruleset.Host) []netip.Addr {
	if c.namedByPID() {
		return nil
	}
	cache := &siblingCache{runtime: c.runtime, id: c.ID}
	return cache.resolve
}

// OwnNames returns the name and aliases that lead to this container and to no sibling.
func (c *Container) OwnNames() []string {
	if c.namedByPID() {
		return nil
	}
	names := []string{c.Name}
	for _, endpoint := range c.NetworkSettings.Networks {
		names = append(names, endpoint.Aliases...)
	}
	resolveSibling := c.Siblings()
	return slices.DeleteFunc(names, func(name string) bool {
		host, err := ruleset.ParseHost(name)
		return err != nil || resolveSibling(host) != nil
	})
}

// siblingCache remembers the siblings of the container with this id.
type siblingCache struct {
	runtime Runtime
	id      string

	mu     sync.Mutex
	readAt time.Time
	hosts  siblingHosts
}

func (s *siblingCache) resolve(host ruleset.Host) []netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	lifetime := siblingLifetime
	if s.hosts[host] == nil && strings.Contains(host.Name(), ".") {
		lifetime = outsiderLifetime
	}
	if time.Since(s.readAt) > lifetime {
		s.refresh()
	}
	return s.hosts[host]
}

func (s *siblingCache) refresh() {
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	running, _ := s.runtime.Running(ctx) // A container that the runtime cannot describe is no sibling.
	s.hosts = siblingsOf(s.id, running)
	s.readAt = time.Now()
}

// siblingHosts maps each name, alias and address of a sibling to its addresses.
type siblingHosts map[ruleset.Host][]netip.Addr

func siblingsOf(id string, running []engine.Container) siblingHosts {
	self := slices.IndexFunc(running, func(c engine.Container) bool { return c.ID == id })
	if self < 0 {
		return nil
	}
	ownNetworks := running[self].NetworkSettings.Networks
	hosts := make(siblingHosts)
	for _, other := range running {
		if other.ID == id {
			continue
		}
		for network, endpoint := range other.NetworkSettings.Networks {
			if _, shared := ownNetworks[network]; shared {
				hosts.add(append([]string{other.Name}, endpoint.Aliases...), endpoint.Addrs())
			}
		}
	}
	return hosts
}

func (hosts siblingHosts) add(names []string, addrs []netip.Addr) {
	for _, addr := range addrs {
		hosts[ruleset.AddrHost(addr)] = []netip.Addr{addr}
	}
	for _, name := range names {
		host, err := ruleset.ParseHost(name)
		// An alias that looks like an address must not stand in for that address.
		if err != nil || host.Name() == "" {
			continue
		}
		for _, addr := range addrs {
			if !slices.Contains(hosts[host], addr) {
				hosts[host] = append(hosts[host], addr)
			}
		}
	}
}
