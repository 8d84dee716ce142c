package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// checkAmendment refuses a live rule that a deny rule makes useless, or that would
// change how an allowed host is treated. The latter can happen because the rule
// with the most specific host decides: a plain rule for a.example.com would take
// the place of a narrower one for *.example.com. p and rules include the new rule.
func checkAmendment(p policy.Policy, rules *ruleset.Set, added ruleset.Pattern) error {
	ports := portsOf(added)
	if rule, denied := denyingRule(rules, added, ports[0]); denied {
		return fmt.Errorf("the rule %q denies it, and deny always wins; remove that and start a new run", rule)
	}
	var conflict error
	var free []uint16
	existing := allowRules(p)
	for _, port := range ports {
		i := slices.IndexFunc(existing, func(rule ruleset.Rule) bool { return conflicts(rule, added, port) })
		if i < 0 {
			free = append(free, port)
		} else if conflict == nil {
			conflict = describeConflict(existing[i], added, port)
		}
	}
	if len(free) == 0 {
		return cure.With(conflict, "Change the policy and start a new run")
	}
	return cure.With(conflict, "To open the other port alone: postern allow %s", safetext.ShellWord(withPort(added, free[0])))
}

func describeConflict(rule ruleset.Rule, added ruleset.Pattern, port uint16) error {
	terms := "with limits that a live rule cannot lift"
	if !rule.Inspects() {
		terms = "with `addresses` that a live rule would take away"
	}
	return fmt.Errorf("%s is allowed already, %s", withPort(added, port), terms)
}

// portsOf returns the ports that an allow rule opens, the main one first.
func portsOf(pattern ruleset.Pattern) []uint16 {
	if port := pattern.Port(); port != 0 {
		return []uint16{port}
	}
	return []uint16{443, 80}
}

// withPort spells a pattern with one of its ports.
func withPort(pattern ruleset.Pattern, port uint16) string {
	if pattern.Port() != 0 {
		return pattern.String()
	}
	if pattern.Range().Addr().Is6() {
		return fmt.Sprintf("[%s]:%d", pattern, port)
	}
	return fmt.Sprintf("%s:%d", pattern, port)
}

// denyingRule returns the deny rule that closes a port of a pattern, if one does.
func denyingRule(rules *ruleset.Set, pattern ruleset.Pattern, port uint16) (ruleset.Pattern, bool) {
	var host ruleset.Host
	switch {
	case pattern.Range().IsSingleIP():
		host = ruleset.AddrHost(pattern.Range().Addr())
	case pattern.Range().IsValid():
		return ruleset.Pattern{}, false // a deny rule may leave a part of the range
	case pattern.IsWildcard():
		host, _ = ruleset.ParseHost("any." + pattern.Name()) // if that is too long, no rule denies it
	default:
		host, _ = ruleset.ParseHost(pattern.Name()) // a pattern's name is a valid host
	}
	decision := rules.Connect(ruleset.Target{Host: host, Port: port})
	return decision.Rule, decision.Reason == event.DenyRule
}

// allowRules returns the policy's allow rules, with those that its model endpoints stand for.
func allowRules(p policy.Policy) []ruleset.Rule {
	rules := slices.Clone(p.Network.Allow)
	for _, endpoint := range p.Models.Endpoints {
		rules = append(rules, ruleset.Rule{Pattern: endpoint.Host, Inspect: true})
	}
	return rules
}

// conflicts reports whether, on one port, a plain rule for added would replace
// the terms of a rule, or would only seem to.
func conflicts(rule ruleset.Rule, added ruleset.Pattern, port uint16) bool {
	if !slices.Contains(portsOf(rule.Pattern), port) {
		return false
	}
	if isWider(rule.Pattern, added) {
		return rule.Inspects() || len(rule.Addresses) > 0
	}
	// Beside a rule for the same hosts, the limits would hold, and the user would think them gone.
	return rule.Inspects() && port == portsOf(added)[0] && hasSameHosts(rule.Pattern, added)
}

// isWider reports whether wide covers hosts of narrow, for which narrow is more specific.
func isWider(wide, narrow ruleset.Pattern) bool {
	if narrow.Range().IsValid() {
		return wide.Range().Contains(narrow.Range().Addr()) && wide.Range().Bits() < narrow.Range().Bits()
	}
	if wide.Name() == narrow.Name() {
		name, _ := ruleset.ParseHost(narrow.Name()) // a pattern's name is a valid host
		return wide.IsWildcard() && !narrow.IsWildcard() && wide.MatchesHost(name)
	}
	return wide.IsWildcard() && strings.HasSuffix(narrow.Name(), "."+wide.Name())
}

// hasSameHosts takes "*.name" and "**.name" for the same, as the rules do for a subdomain.
func hasSameHosts(a, b ruleset.Pattern) bool {
	return a.Name() == b.Name() && a.Range() == b.Range() && a.IsWildcard() == b.IsWildcard()
}
