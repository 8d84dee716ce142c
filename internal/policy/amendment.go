package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// checkAmendment refuses an added rule that could never allow anything, or that would
// change how an allowed host is treated. The latter can happen because the rule
// with the most specific host decides: a plain rule for a.example.com would take
// the place of one with limits for *.example.com. p includes the new rule.
func checkAmendment(p Policy, added ruleset.Pattern) error {
	rules, err := p.refusals()
	if err != nil {
		return err
	}
	ports := portsOf(added)
	if err := p.checkOpenable(rules, added, ports[0]); err != nil {
		return err
	}
	existing := p.AllowRules()
	for i, port := range ports {
		if rule, found := findConflict(existing, added, port, i == 0); found {
			return cure.With(describeConflict(rule, added, port), "%s", wayRound(existing, rules, added))
		}
	}
	return nil
}

// refusals returns the rules without those that allow, which is quick to build.
func (p Policy) refusals() (*ruleset.Set, error) {
	config := p.rulesetConfig(false)
	config.Allow = nil
	return ruleset.New(config)
}

// checkOpenable fails if a port of a pattern stays closed whatever rule allows it.
func (p Policy) checkOpenable(refusals *ruleset.Set, pattern ruleset.Pattern, port uint16) error {
	const dnsPort = 53
	decision := decideSample(refusals, pattern, port)
	switch {
	case decision.Reason == event.DenyRule:
		return describeDenial(p, decision.Rule)
	case port == dnsPort:
		return errors.New("port 53 always leads to Postern's own resolver")
	case decision.Reason == event.Localhost:
		return cure.With(fmt.Errorf("no rule for a host opens %s", pattern),
			"To open a port of your localhost, run `postern allow --host-port %d`, and connect to %s", port, ruleset.HostName)
	case p.Network.SyntheticRange.Contains(pattern.Range().Addr()) && pattern.Range().IsSingleIP():
		return cure.With(fmt.Errorf("%s is one of the addresses that Postern makes up for names", pattern), "Allow the name instead")
	}
	return nil
}

func describeDenial(p Policy, rule ruleset.Pattern) error {
	err := fmt.Errorf("the rule %q denies it, and deny always wins", rule)
	if slices.Contains(p.Network.Deny, rule) {
		return cure.With(err, "Remove that rule and start a new run")
	}
	return cure.With(err, "That rule comes from `models.egress: %s`; change that and start a new run", p.Models.Egress)
}

// wayRound returns the cure for a conflict: a rule for one port, if that would be taken.
func wayRound(existing []ruleset.Rule, rules *ruleset.Set, added ruleset.Pattern) string {
	for _, port := range portsOf(added) {
		denied := decideSample(rules, added, port).Reason == event.DenyRule
		if _, found := findConflict(existing, added, port, true); !found && !denied {
			return "To open the other port alone: postern allow " + safetext.ShellWord(onPort(added, port).String())
		}
	}
	return "Change the policy and start a new run"
}

func describeConflict(rule ruleset.Rule, added ruleset.Pattern, port uint16) error {
	terms := "with limits that a live rule cannot lift"
	if !rule.Inspects() {
		terms = "with `addresses` or a `protocol` that a live rule would take away"
	}
	return fmt.Errorf("%s is allowed already, %s", onPort(added, port), terms)
}

// decideSample decides a connection to one host that stands for a pattern.
func decideSample(rules *ruleset.Set, pattern ruleset.Pattern, port uint16) ruleset.Decision {
	var host ruleset.Host
	switch {
	case pattern.Range().IsSingleIP():
		host = ruleset.AddrHost(pattern.Range().Addr())
	case pattern.Range().IsValid():
		return ruleset.Decision{} // a deny rule may leave a part of the range
	case pattern.IsWildcard():
		firstLabel, _, _ := strings.Cut(pattern.String(), ".")
		host, _ = ruleset.ParseHost(strings.ReplaceAll(firstLabel, "*", "any") + "." + pattern.Name()) // if that is too long, no rule denies it
	default:
		host, _ = ruleset.ParseHost(pattern.Name()) // a pattern's name is a valid host
	}
	return rules.Connect(ruleset.Target{Host: host, Port: port})
}

// findConflict returns a rule whose terms a plain rule for added would replace on
// one port. On the new rule's main port, it is enough that it would seem to.
func findConflict(existing []ruleset.Rule, added ruleset.Pattern, port uint16, isMain bool) (ruleset.Rule, bool) {
	for _, rule := range existing {
		if !slices.Contains(portsOf(rule.Pattern), port) {
			continue
		}
		replaced := isWider(rule.Pattern, added) && (rule.Inspects() || len(rule.Addresses) > 0 || rule.Protocol != "")
		// Beside a rule for the same hosts, the limits would hold, and the user would think them gone.
		misleads := isMain && hasSameHosts(rule.Pattern, added) && rule.Inspects()
		if replaced || misleads {
			return rule, true
		}
	}
	return ruleset.Rule{}, false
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
