package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/postern/postern/ruleset"
)

// Merge adds a later source: lists unite, and for scalars the later value
// holds, except where the model section wants the stricter one.
func (p *Policy) Merge(later Policy) {
	p.Presets = unite(p.Presets, later.Presets)
	p.Network.merge(later.Network)
	p.Filesystem.merge(later.Filesystem)
	p.Environment.merge(later.Environment)
	p.Credentials = mergeCredentials(p.Credentials, later.Credentials)
	p.Models.merge(later.Models)
	p.Tools = mergeTools(p.Tools, later.Tools)
	p.Limits.merge(later.Limits)
	p.Tier = mergeTiers(p.Tier, later.Tier)
	p.VM.merge(later.VM)
	p.Ask = cmp.Or(later.Ask, p.Ask)
	p.HomeFiles = overlay(p.HomeFiles, later.HomeFiles)
	p.SystemFiles = overlay(p.SystemFiles, later.SystemFiles)
	p.Setup.merge(later.Setup)
	p.Notes = unite(p.Notes, later.Notes)
	p.Caches = unite(p.Caches, later.Caches)
	p.Packages = slices.Concat(p.Packages, later.Packages)
	p.NoCredentials = p.NoCredentials || later.NoCredentials
}

func (n *Network) merge(later Network) {
	n.mergeRules(later)
	n.Deny = uniteBy(n.Deny, later.Deny, ruleset.Pattern.String)
	n.HostPorts = unite(n.HostPorts, later.HostPorts)
	n.LocalhostPorts = unite(n.LocalhostPorts, later.LocalhostPorts)
	n.Publish = uniteBy(n.Publish, later.Publish, Publish.sortKey)
	n.SyntheticRange = cmp.Or(later.SyntheticRange, n.SyntheticRange)
	n.UpstreamProxy.merge(later.UpstreamProxy)
}

// sortKey orders by the host's port, and then by the box's.
func (p Publish) sortKey() uint32 { return uint32(p.Host)<<16 | uint32(p.Box) }

// merge never leaves one proxy's user and password with another's address.
func (u *UpstreamProxy) merge(later UpstreamProxy) {
	except := uniteBy(u.Except, later.Except, ruleset.Pattern.String)
	if later.isSet() {
		*u = later
	}
	u.Except = except
}

func (f *Filesystem) merge(later Filesystem) {
	f.Read = unite(f.Read, later.Read)
	f.Write = unite(f.Write, later.Write)
	f.Hide = unite(f.Hide, later.Hide)
	f.Keep = unite(f.Keep, later.Keep)
	f.Devices = unite(f.Devices, later.Devices)
	f.GPU = f.GPU || later.GPU
	f.SSHAgent = f.SSHAgent || later.SSHAgent
}

func (e *Environment) merge(later Environment) {
	e.Pass = unite(e.Pass, later.Pass)
	for _, name := range later.Pass {
		delete(e.Set, name)
	}
	e.Set = overlay(e.Set, later.Set)
}

// overlay adds later's entries to earlier, which may be nil.
func overlay[M ~map[string]V, V any](earlier, later M) M {
	if earlier == nil && len(later) > 0 {
		earlier = make(M)
	}
	maps.Copy(earlier, later)
	return earlier
}

// validate checks what only the merged policy can show.
func (p Policy) validate() error {
	for i := 1; i < len(p.Network.Publish); i++ {
		if port := p.Network.Publish[i].Host; port == p.Network.Publish[i-1].Host {
			return fmt.Errorf("host port %d is published twice, for different box ports; keep one", port)
		}
	}
	if err := p.Models.validate(); err != nil {
		return err
	}
	if err := p.validateRawRules(); err != nil {
		return err
	}
	if err := p.validateCredentials(); err != nil {
		return err
	}
	return p.validateTools()
}

// unite sorts, so that the order of a policy's lists never shows in its hash.
func unite[T cmp.Ordered](a, b []T) []T {
	return uniteBy(a, b, func(item T) T { return item })
}

// uniteBy keeps the first item of each key. It computes each key once, which is most of the work.
func uniteBy[T any, K cmp.Ordered](a, b []T, key func(T) K) []T {
	all := slices.Concat(a, b)
	first := make(map[K]int, len(all))
	for i, item := range slices.Backward(all) {
		first[key(item)] = i
	}
	united := slices.Grow([]T(nil), len(first))
	for _, k := range slices.Sorted(maps.Keys(first)) {
		united = append(united, all[first[k]])
	}
	return united
}
