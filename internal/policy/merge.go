package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/ruleset"
)

// Merge adds a later source: lists unite, and for scalars the later value
// holds, except where the model section wants the stricter one.
func (p *Policy) Merge(later Policy) {
	p.Presets = unite(p.Presets, later.Presets)

	n, l := &p.Network, later.Network
	n.Allow = uniteBy(n.Allow, l.Allow, ruleKey)
	n.Deny = uniteBy(n.Deny, l.Deny, ruleset.Pattern.String)
	n.HostPorts = unite(n.HostPorts, l.HostPorts)
	n.Publish = uniteBy(n.Publish, l.Publish, func(p Publish) int { return int(p.Host)<<16 | int(p.Box) })
	n.SyntheticRange = cmp.Or(l.SyntheticRange, n.SyntheticRange)
	except := uniteBy(n.UpstreamProxy.Except, l.UpstreamProxy.Except, ruleset.Pattern.String)
	if l.UpstreamProxy.Address != "" {
		n.UpstreamProxy = l.UpstreamProxy
	}
	n.UpstreamProxy.Except = except

	p.Filesystem.Read = unite(p.Filesystem.Read, later.Filesystem.Read)
	p.Filesystem.Write = unite(p.Filesystem.Write, later.Filesystem.Write)
	p.Filesystem.Hide = unite(p.Filesystem.Hide, later.Filesystem.Hide)
	p.Filesystem.Keep = unite(p.Filesystem.Keep, later.Filesystem.Keep)
	p.Filesystem.SSHAgent = p.Filesystem.SSHAgent || later.Filesystem.SSHAgent

	p.Environment.merge(later.Environment)
	p.Credentials = mergeCredentials(p.Credentials, later.Credentials)
	p.Models.merge(later.Models)
	p.HomeFiles = overlay(p.HomeFiles, later.HomeFiles)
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
	return p.validateCredentials()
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

func ruleKey(r ruleset.Rule) string {
	if !r.Inspects() && !r.Upgrade && len(r.Addresses) == 0 {
		return r.Pattern.String()
	}
	return DescribeRule(r)
}

// DescribeRule returns a rule on one line, with everything that it sets.
func DescribeRule(r ruleset.Rule) string {
	parts := []string{r.Pattern.String()}
	if len(r.Addresses) > 0 {
		parts = append(parts, fmt.Sprint("addresses ", r.Addresses))
	}
	if len(r.Methods) > 0 {
		parts = append(parts, fmt.Sprint("methods ", r.Methods))
	}
	if len(r.Paths) > 0 {
		parts = append(parts, fmt.Sprint("paths ", r.Paths))
	}
	if r.Inspect {
		parts = append(parts, "inspect")
	}
	if r.Upgrade {
		parts = append(parts, "upgrade")
	}
	return strings.Join(parts, ", ")
}
