package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/ruleset"
)

// This file decides whether a tool's rule allows anything that the run's rules do not.
// Where it cannot tell, it refuses.

// ruleWithin returns the rules that stand for wanted in a tool's policy. A rule
// that names only a host gets that host on the run's terms.
func ruleWithin(run []ruleset.Rule, wanted ruleset.Rule) ([]ruleset.Rule, error) {
	var granted []ruleset.Rule
	for _, hosts := range splitApex(wanted.Pattern) {
		byPort := make(map[uint16][]ruleset.Rule)
		for _, port := range portsOf(wanted.Pattern) {
			rules, err := portWithin(run, wanted, hosts, port)
			if err != nil {
				return nil, err
			}
			byPort[port] = rules
		}
		rules := joinPorts(hosts, byPort)
		if len(rules) == 0 {
			return nil, cure.With(fmt.Errorf("the run does not allow %s", wanted.Pattern),
				"Add that host, or the preset that has it, to the run's own policy too")
		}
		granted = append(granted, rules...)
	}
	return granted, nil
}

// portWithin returns wanted's terms for one port of some hosts, or none if the run does not open that port.
func portWithin(run []ruleset.Rule, wanted ruleset.Rule, hosts ruleset.Pattern, port uint16) ([]ruleset.Rule, error) {
	run = slices.DeleteFunc(slices.Clone(run), func(rule ruleset.Rule) bool {
		return !slices.Contains(portsOf(rule.Pattern), port) || !overlaps(rule.Pattern, hosts)
	})
	deciding := mostSpecific(run, hosts)
	if len(deciding) == 0 {
		return nil, nil
	}
	terms := slices.Clone(deciding)
	if DescribeRule(wanted) != DescribeRule(ruleset.Rule{Pattern: wanted.Pattern}) {
		terms = []ruleset.Rule{withAddressesOf(deciding, wanted)}
	} else if slices.ContainsFunc(terms, narrows) {
		for i, rule := range terms { // Beside a rule that narrows, another adds no request.
			terms[i] = asNarrowAs(deciding, rule)
		}
	}
	// A more specific rule of the run's decides about some of the hosts.
	groups := [][]ruleset.Rule{deciding}
	for _, rule := range run {
		if !covers(rule.Pattern, hosts) {
			groups = append(groups, slices.DeleteFunc(slices.Clone(run), func(other ruleset.Rule) bool {
				return hostsOf(other.Pattern) != hostsOf(rule.Pattern)
			}))
		}
	}
	for _, group := range groups {
		for i := range terms {
			if !allowsAllOf(group, terms[i]) {
				return nil, cure.With(fmt.Errorf("its rule for %s goes beyond the run's rule %s", wanted.Pattern, DescribeRule(group[0])),
					"Name that host alone in the tool, which gives it the run's terms")
			}
			terms[i].Inspect = terms[i].Inspect || !terms[i].Inspects() && slices.ContainsFunc(group, ruleset.Rule.Inspects)
		}
	}
	return terms, nil
}

// mostSpecific returns the rules that decide about hosts as a whole, as a ruleset.Set chooses them.
func mostSpecific(rules []ruleset.Rule, hosts ruleset.Pattern) []ruleset.Rule {
	var best []ruleset.Rule
	for _, rule := range rules {
		switch {
		case !covers(rule.Pattern, hosts):
		case len(best) == 0 || specificity(rule.Pattern) > specificity(best[0].Pattern):
			best = []ruleset.Rule{rule}
		case specificity(rule.Pattern) == specificity(best[0].Pattern):
			best = append(best, rule)
		}
	}
	return best
}

// specificity orders patterns that cover the same host.
func specificity(p ruleset.Pattern) int {
	switch {
	case p.Range().IsValid():
		return p.Range().Bits()
	case p.IsWildcard():
		return 2 * len(p.Name())
	}
	return 2*len(p.Name()) + 1
}

func narrows(rule ruleset.Rule) bool {
	return len(rule.Methods)+len(rule.Paths) > 0 || rule.Git != nil || rule.GraphQL != nil
}

// asNarrowAs gives a rule that does not narrow the requests of one in its group that does.
func asNarrowAs(group []ruleset.Rule, rule ruleset.Rule) ruleset.Rule {
	if narrows(rule) {
		return rule
	}
	narrow := group[slices.IndexFunc(group, narrows)]
	narrow.Addresses = rule.Addresses
	narrow.Records = rule.Records
	narrow.FollowRedirects = rule.FollowRedirects
	return narrow
}

// withAddressesOf lets a rule without addresses of its own resolve as the run's do.
func withAddressesOf(group []ruleset.Rule, rule ruleset.Rule) ruleset.Rule {
	if len(rule.Addresses) == 0 {
		for _, other := range group {
			rule.Addresses = slices.Concat(rule.Addresses, other.Addresses)
		}
	}
	return rule
}

// allowsAllOf reports whether the rules for one host and port allow whatever rule does there.
func allowsAllOf(group []ruleset.Rule, rule ruleset.Rule) bool {
	var all ruleset.Rule
	for _, other := range group {
		all.Addresses = slices.Concat(all.Addresses, other.Addresses)
		all.Records = slices.Concat(all.Records, other.Records)
		all.Protocol = max(all.Protocol, other.Protocol)
		all.FollowRedirects = all.FollowRedirects || other.FollowRedirects
	}
	isBeyond := func(wanted netip.Prefix) bool {
		return !slices.ContainsFunc(all.Addresses, func(granted netip.Prefix) bool { return holds(granted, wanted) })
	}
	switch {
	case slices.ContainsFunc(rule.Addresses, isBeyond), !isSubset(rule.Records, all.Records):
		return false
	case rule.Protocol != "" && rule.Protocol != all.Protocol, rule.FollowRedirects && !all.FollowRedirects:
		return false
	case !slices.ContainsFunc(group, narrows):
		return true
	}
	return slices.ContainsFunc(group, func(other ruleset.Rule) bool { return narrows(other) && allowsRequestsOf(other, rule) })
}

// allowsRequestsOf reports whether wide lets every request through that narrow does. It compares patterns as text.
func allowsRequestsOf(wide, narrow ruleset.Rule) bool {
	isLimited := func(wide, narrow []string) bool { return len(wide) == 0 || len(narrow) > 0 && isSubset(narrow, wide) }
	switch {
	case !isLimited(wide.Methods, narrow.Methods), !isLimited(wide.Paths, narrow.Paths), narrow.Upgrade && !wide.Upgrade:
		return false
	case wide.Git == nil && wide.GraphQL == nil:
		return true
	case narrow.Git == nil && narrow.GraphQL == nil:
		return false
	}
	gitHolds := narrow.Git == nil || wide.Git != nil && isSubset(narrow.Git.Repos, wide.Git.Repos) && isSubset(narrow.Git.Push, wide.Git.Push)
	samePlaces := (len(wide.Paths) == 0) == (len(narrow.Paths) == 0) // without paths, GraphQL has two usual ones
	graphQLHolds := narrow.GraphQL == nil || wide.GraphQL != nil && samePlaces && isSubset(narrow.GraphQL, wide.GraphQL)
	return gitHolds && graphQLHolds
}

func isSubset(part, whole []string) bool {
	return !slices.ContainsFunc(part, func(item string) bool { return !slices.Contains(whole, item) })
}

// joinPorts gives each port's terms their pattern. It names no port if 80 and 443 have the same terms.
func joinPorts(hosts ruleset.Pattern, byPort map[uint16][]ruleset.Rule) []ruleset.Rule {
	isSame := func(a, b ruleset.Rule) bool {
		a.Pattern = b.Pattern
		return DescribeRule(a) == DescribeRule(b)
	}
	if len(byPort) > 1 && slices.EqualFunc(byPort[80], byPort[443], isSame) {
		byPort = map[uint16][]ruleset.Rule{0: byPort[443]}
	}
	var joined []ruleset.Rule
	for port, rules := range byPort {
		for _, rule := range rules {
			rule.Pattern = onPort(hosts, port)
			joined = append(joined, rule)
		}
	}
	return joined
}
