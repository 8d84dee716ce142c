package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/cluster"
	"github.com/postern/postern/internal/gateway/upstream"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// Forecast tells whether an added name will work, by resolving it as the proxy would.
// It only advises: the proxy resolves the name again and decides for itself.
type Forecast struct {
	// Save puts --save into the cures.
	Save bool

	rules *ruleset.Set
	// proxied says that a company's proxy may know names that this machine does not.
	proxied  bool
	siblings func(ruleset.Host) []netip.Addr
	lookUp   func(ctx context.Context, network, name string) ([]netip.Addr, error)
	// cluster takes the place of those two in a pod.
	cluster *cluster.Network
}

// NewForecast takes rules that hold the additions already.
func NewForecast(rules *ruleset.Set, proxies upstream.Proxies) Forecast {
	resolver := &net.Resolver{PreferGo: true}
	return Forecast{rules: rules, proxied: len(proxies.ByOpening) > 0, lookUp: resolver.LookupNetIP}
}

// Warnings returns one for each name that would fail now, with its cure. A slow resolver gives none.
func (f Forecast) Warnings(ctx context.Context, additions []policy.Addition) []string {
	const patience, mostAtOnce = time.Second, 8
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	warnings := make([]string, len(additions))
	var lookups errgroup.Group
	lookups.SetLimit(mostAtOnce)
	for i, addition := range additions {
		lookups.Go(func() error {
			if err := f.obstacle(ctx, addition); err != nil {
				warnings[i] = cure.Explain(err)
			}
			return nil
		})
	}
	_ = lookups.Wait() // none fails
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}

func (f Forecast) obstacle(ctx context.Context, addition policy.Addition) error {
	const httpsPort = 443
	target, err := ruleset.ParseTarget(addition.Allow.String(), httpsPort)
	name := target.Host.Name()
	if err != nil || name == "" {
		return nil //nolint:nilerr // a port, a wildcard or an address has nothing to look up
	}
	found, err := f.resolve(ctx, target)
	if found.Refusal.Reason != "" {
		return f.describe(addition, target, ruleset.AddrHost(found.Addrs[0]), found.Refusal)
	}
	if found.IsSibling {
		return nil
	}
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound && !f.proxied {
		finder := "this machine"
		if f.cluster != nil {
			finder = "the cluster's DNS"
		}
		return cure.With(fmt.Errorf("%s cannot be reached yet, because %s finds no address for it", name, finder), "Check its spelling")
	}
	var refusal error
	for _, addr := range found.Addrs {
		decision := f.rules.Dial(target, addr, f.isOwn)
		if decision.Allowed() {
			return nil
		}
		if refusal == nil {
			refusal = f.describe(addition, target, ruleset.AddrHost(addr), decision)
		}
	}
	return refusal
}

func (f Forecast) resolve(ctx context.Context, target ruleset.Target) (proxy.Destination, error) {
	if f.cluster != nil {
		return f.cluster.Resolve(ctx, f.rules, target)
	}
	if f.siblings != nil && len(f.siblings(target.Host)) > 0 {
		return proxy.Destination{IsSibling: true}, nil
	}
	name := target.Host.Name()
	if strings.Contains(name, ".") {
		name += "."
	}
	addrs, err := f.lookUp(ctx, "ip", name)
	return proxy.Destination{Addrs: addrs}, err
}

func (f Forecast) describe(addition policy.Addition, target ruleset.Target, address ruleset.Host, decision ruleset.Decision) error {
	refused := func(why string) error {
		return fmt.Errorf("%s is still refused, because its address %s %s", target.Host, address, why)
	}
	command := "postern allow"
	if f.Save {
		command += " --save"
	}
	switch {
	case decision.Reason == event.DenyRule:
		return cure.With(refused(fmt.Sprintf("is denied by the rule %q", decision.Rule)), "Remove that rule and start a new run")
	case address.Addr().IsUnspecified() || address.Addr().IsMulticast():
		return cure.With(refused("leads nowhere"), "Check whether this machine's resolver blocks the name")
	case address.IsLocalhost():
		port := policy.Addition{HostPort: target.Port, Tool: addition.Tool}
		return cure.With(refused("is your localhost"), "Run `%s %s`, and connect to %s:%d", command, port, ruleset.HostName, target.Port)
	case decision.Rule != ruleset.Pattern{}:
		return cure.With(refused("is among those that Postern makes up"),
			"Add {host: %q, addresses: [%q]} to network.allow in a policy file, and start a new run", addition.Allow, address)
	}
	rule := address.String()
	if addition.Allow.Port() != 0 {
		rule = ruleset.Target{Host: address, Port: target.Port}.String()
	}
	addition.Allow, _ = ruleset.ParsePattern(rule) // an address is a pattern
	return cure.With(refused("is local or private"), "If you mean that machine, allow its address too: %s %s", command, addition)
}

func (f Forecast) isOwn(addr netip.Addr) bool {
	if f.cluster != nil {
		return f.cluster.IsOwn(addr)
	}
	own, _ := net.InterfaceAddrs() // without them, there is only a warning less
	return slices.ContainsFunc(own, func(other net.Addr) bool {
		prefix, err := netip.ParsePrefix(other.String())
		return err == nil && prefix.Addr() == addr
	})
}
