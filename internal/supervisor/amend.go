package supervisor

import (
	"fmt"
	"slices"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/ruleset"
)

// allow adds a plain rule to the live policy. It is recorded before it takes effect.
func (s *Session) allow(text string) error {
	rule, err := policy.ParseRule(text)
	if err != nil {
		return err
	}
	amended := s.amended
	amended.Network.Allow = append(slices.Clip(amended.Network.Allow), rule)
	rules, err := amended.Ruleset(s.Audit)
	if err != nil {
		return err
	}
	if err := s.checkAmendment(rules, rule.Pattern); err != nil {
		return err
	}
	if err := s.Record.Update(func(run *record.Run) {
		run.Amendments = append(run.Amendments, record.Amendment{Time: record.Now(), Allow: rule.Pattern.String()})
	}); err != nil {
		return err
	}
	s.Record.Emit(event.Event{Verdict: event.Allow, Proto: event.TCP, Rule: rule.Pattern.String(), Detail: "rule added with postern allow"})
	s.amended = amended
	s.rules.Store(rules)
	return nil
}

// checkAmendment refuses a rule that would do nothing, or that would take a
// host out from under the limits of a wider rule.
func (s *Session) checkAmendment(amended *ruleset.Set, pattern ruleset.Pattern) error {
	host, err := ruleset.ParseHost(pattern.Name())
	if pattern.IsWildcard() {
		host, err = ruleset.ParseHost("any." + pattern.Name())
	} else if pattern.Range().IsValid() {
		host, err = ruleset.AddrHost(pattern.Range().Addr()), nil
	}
	if err != nil {
		return err
	}
	target := ruleset.Target{Host: host, Port: pattern.Port()}
	if target.Port == 0 {
		target.Port = 443
	}
	if d := amended.Connect(target); d.Reason == event.DenyRule && (!pattern.Range().IsValid() || pattern.Range().IsSingleIP()) {
		return fmt.Errorf("the rule %q denies it, and deny always wins; remove that and start a new run", d.Rule)
	}
	if current := s.rules.Load(); current.Inspects(host) && current.Connect(target).Verdict == event.Allow {
		return fmt.Errorf("%s is allowed already, with limits that a live rule cannot lift; change the policy and start a new run", pattern)
	}
	return nil
}
