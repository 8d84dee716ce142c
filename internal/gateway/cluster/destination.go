package cluster

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// Resolve is proxy.Outside.Resolve. A name in the cluster's domain is a sibling if it leads to a Service or a pod. Any other
// address of it needs a grant like that of any name, so an ExternalName Service opens neither the API server nor a node.
func (n *Network) Resolve(ctx context.Context, rules *ruleset.Set, t ruleset.Target) (proxy.Destination, error) {
	if t.Host.Name() == "" {
		return n.guard(rules, t, []netip.Addr{t.Host.Addr()}), nil
	}
	name, addrs, err := n.find(ctx, t.Host.Name())
	if err != nil {
		return proxy.Destination{}, err
	}
	decision := rules.Connect(t)
	isNamed := decision.Verdict == event.Allow && !decision.Rule.IsWildcard()
	switch {
	case !n.isInCluster(name) && isNamed: // It may be an ingress that runs on the nodes, and no tenant chooses where it leads.
		return proxy.Destination{Addrs: addrs}, nil
	case !n.isInCluster(name):
		return n.guard(rules, t, addrs), nil
	}
	if denial, isDenied := n.deniedByAnyName(rules, name, t.Port); isDenied {
		return proxy.Destination{Addrs: addrs, Refusal: denial}, nil
	}
	if name == "kubernetes.default.svc."+n.domain && isNamed {
		return proxy.Destination{Addrs: addrs, IsSibling: true}, nil
	}
	reachable, guarded := n.ranges()
	inside := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
		return !contains(reachable, addr) || contains(guarded, addr)
	})
	if len(inside) == 0 {
		return n.guard(rules, t, addrs), nil
	}
	return proxy.Destination{Addrs: inside, IsSibling: true}, nil
}

// deniedByAnyName applies the deny rules to a full name in the cluster and to its short forms, since the task chooses among them.
func (n *Network) deniedByAnyName(rules *ruleset.Set, full string, port uint16) (ruleset.Decision, bool) {
	names := []string{full}
	for _, domain := range n.Search {
		names = append(names, strings.TrimSuffix(full, "."+domain))
	}
	for _, name := range names {
		host, _ := ruleset.ParseHost(name) // No rule denies what is no name.
		decision := rules.Connect(ruleset.Target{Host: host, Port: port})
		if decision.Reason == event.DenyRule {
			return decision, true
		}
	}
	return ruleset.Decision{}, false
}

// guard refuses addresses among which is the API server or a node, unless a rule names that one.
// A range does so only if it is no wider than the guarded range, so 10.0.0.0/8 opens neither.
func (n *Network) guard(rules *ruleset.Set, t ruleset.Target, addrs []netip.Addr) proxy.Destination {
	_, guarded := n.ranges()
	for _, addr := range addrs {
		isNarrow := func(grant netip.Prefix) bool {
			return slices.ContainsFunc(guarded, func(p netip.Prefix) bool { return p.Contains(addr) && grant.Bits() >= p.Bits() })
		}
		if contains(guarded, addr) && !slices.ContainsFunc(rules.Grants(t, addr), isNarrow) {
			return proxy.Destination{Addrs: []netip.Addr{addr}, Refusal: ruleset.Refuse(event.PrivateAddress)}
		}
	}
	return proxy.Destination{Addrs: addrs}
}
