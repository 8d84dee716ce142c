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
	if !n.isInCluster(name) {
		// An exact name may be an ingress that runs on the nodes, if its own rule says so.
		isListed := func(addr netip.Addr) bool { return isNamed && rules.ListsAddress(t, addr) }
		found := n.guard(rules, t, slices.DeleteFunc(slices.Clone(addrs), isListed))
		if found.Refusal.Reason == "" {
			found.Addrs = addrs
		}
		return found, nil
	}
	if denial, isDenied := n.deniedByAnyName(rules, name, t.Port); isDenied {
		return proxy.Destination{Addrs: addrs, Refusal: denial}, nil
	}
	if name == "kubernetes.default.svc."+n.domain && isNamed {
		return proxy.Destination{Addrs: addrs, IsSibling: true}, nil
	}
	inside := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
		reachable, guarded := n.ranges(addr)
		return !reachable || guarded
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

// guard refuses addresses among which is the API server or a node, unless the rule for that address names it.
func (n *Network) guard(rules *ruleset.Set, t ruleset.Target, addrs []netip.Addr) proxy.Destination {
	for _, addr := range addrs {
		if !n.isGuarded(addr) {
			continue
		}
		decision := rules.Connect(ruleset.Target{Host: ruleset.AddrHost(addr), Port: t.Port})
		if decision.Reason == event.DenyRule {
			return proxy.Destination{Addrs: []netip.Addr{addr}, Refusal: decision}
		}
		// A range names nodes only if it starts and ends among them, which 10.0.0.0/8 does not.
		allowed := decision.Rule.Range()
		if !allowed.IsValid() || !n.isGuarded(allowed.Addr()) || !n.isGuarded(lastIn(allowed)) {
			return proxy.Destination{Addrs: []netip.Addr{addr}, Refusal: ruleset.Refuse(event.PrivateAddress)}
		}
	}
	return proxy.Destination{Addrs: addrs}
}

// KeepsClosed reports whether addr is the API server's or a node's, and no rule for an address names it.
func (n *Network) KeepsClosed(rules *ruleset.Set, addr netip.Addr, port uint16) bool {
	return n.guard(rules, ruleset.Target{Port: port}, []netip.Addr{addr}).Refusal.Reason != ""
}

func (n *Network) isGuarded(addr netip.Addr) bool {
	_, guarded := n.ranges(addr)
	return guarded
}

func lastIn(p netip.Prefix) netip.Addr {
	bytes := p.Addr().AsSlice()
	for bit := p.Bits(); bit < p.Addr().BitLen(); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes) // The length is an address's.
	return last
}
