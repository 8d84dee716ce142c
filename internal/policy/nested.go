package policy

import (
	"path/filepath"
	"slices"

	"github.com/postern/postern/ruleset"
)

// Within returns the policy of a tool that another tool has started, so that the caller
// gains nothing. Both p and outer come from ForTool, or from Within.
func (p Policy) Within(outer Policy) Policy {
	both := p
	both.Network.Allow = uniteBy(rulesOfBoth(p, outer), rulesOfBoth(outer, p), DescribeRule)
	both.Network.Deny = uniteBy(p.Network.Deny, outer.Network.Deny, ruleset.Pattern.String)
	both.Network.HostPorts = shared(p.Network.HostPorts, outer.Network.HostPorts, func(a, b uint16) bool { return a == b })
	both.Models.Endpoints = shared(p.Models.Endpoints, outer.Models.Endpoints, func(a, b Endpoint) bool { return a.Host == b.Host })
	both.Credentials = shared(p.Credentials, outer.Credentials, func(a, b Credential) bool { return a.Env == b.Env })

	// A path in the workspace is only ever made read-only by `read`.
	frozen := slices.DeleteFunc(slices.Clone(p.Filesystem.Read), func(path string) bool {
		return !filepath.IsLocal(path) || path[0] == '~'
	})
	both.Filesystem = outer.Filesystem
	both.Filesystem.Read = unite(outer.Filesystem.Read, frozen)
	both.Filesystem.Hide = unite(outer.Filesystem.Hide, p.Filesystem.Hide)
	return both
}

// rulesOfBoth returns as much of p's rules as other has too.
func rulesOfBoth(p, other Policy) []ruleset.Rule {
	return rulesWithin(p.AllowRules(), rulesWithin(other.AllowRules(), p.AllowRules()))
}

// rulesWithin leaves out each wanted rule that goes beyond the granted ones.
func rulesWithin(granted, wanted []ruleset.Rule) []ruleset.Rule {
	var kept []ruleset.Rule
	for _, rule := range wanted {
		if rules, err := ruleWithin(granted, rule); err == nil {
			kept = append(kept, rules...)
		}
	}
	return kept
}

// shared returns those of own that others has too.
func shared[T any](own, others []T, isSame func(a, b T) bool) []T {
	return slices.DeleteFunc(slices.Clone(own), func(item T) bool {
		return !slices.ContainsFunc(others, func(other T) bool { return isSame(item, other) })
	})
}
