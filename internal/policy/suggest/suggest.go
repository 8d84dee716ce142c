// Package suggest works out the smallest policy that covers a run's traffic.
// The task chose that traffic, so nothing is suggested beyond a plain rule for
// one public host; whatever would need more is left for a person to decide.
package suggest

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/ruleset"
)

// The limits keep the result short enough to review.
const (
	maxNewRules = 1000
	maxLeftOut  = 50
)

// maxRemembered bounds the names that are kept to match lookups with connections.
const maxRemembered = 10 * maxNewRules

// Suggestion collects a run's events.
type Suggestion struct {
	ran policy.Policy
	// open allows all that a plain rule could: all but the run's deny rules and the address check.
	open *ruleset.Set
	// listed allows the hosts and ports of the run's own rules.
	listed *ruleset.Set

	used      map[string]bool // the patterns of the rules that decided
	hostPorts map[uint16]bool
	// wanted holds the first attempt that each new rule covers.
	wanted map[string]event.Event
	// runWants holds those of the new rules that the run lacks, and not only a tool.
	runWants map[string]bool
	// toolWants holds, by a tool's name, those of the new rules that it needs.
	toolWants map[string]map[string]bool
	// records holds, by the pattern of a new rule, the first lookup of each type that it must let out.
	records map[string]map[string]event.Event
	// lookups holds names that an audit let through; reached holds those that were connected to.
	lookups map[string]event.Event
	reached map[string]bool
	// declined holds the hosts that the user has said no to.
	declined map[string]bool
	leftOut  map[string]string // why, by destination
	// partial is set once a limit, here or in the record, has dropped a destination.
	partial bool
}

// New starts a suggestion for a run that had this policy.
func New(ran policy.Policy) (*Suggestion, error) {
	config := ruleset.Config{Deny: ran.Network.Deny, Audit: true, SyntheticRange: ran.Network.SyntheticRange}
	open, err := ruleset.New(config)
	if err != nil {
		return nil, err
	}
	var hosts []ruleset.Rule
	for _, rule := range ran.Network.Allow {
		hosts = append(hosts, ruleset.Rule{Pattern: rule.Pattern})
	}
	listed, err := ruleset.New(ruleset.Config{Allow: hosts, SyntheticRange: ran.Network.SyntheticRange})
	return &Suggestion{
		ran:       ran,
		open:      open,
		listed:    listed,
		runWants:  make(map[string]bool),
		used:      make(map[string]bool),
		hostPorts: make(map[uint16]bool),
		wanted:    make(map[string]event.Event),
		toolWants: make(map[string]map[string]bool),
		records:   make(map[string]map[string]event.Event),
		lookups:   make(map[string]event.Event),
		reached:   make(map[string]bool),
		declined:  make(map[string]bool),
		leftOut:   make(map[string]string),
	}, err
}

// Decline keeps a host that the user has said no to out of the new rules. Call it before Add.
func (s *Suggestion) Decline(host string) { s.declined[host] = true }

// Add takes one event into account.
func (s *Suggestion) Add(e event.Event) {
	if e.Overflow {
		s.partial = s.partial || e.Verdict != event.Allow
		return
	}
	if e.Count == 0 {
		return
	}
	if e.Rule != "" && e.Reason != event.DenyRule {
		s.used[e.Rule] = true
	}
	if e.Proto != event.DNS && e.Host != "" {
		put(s, s.reached, e.Host, true, maxRemembered)
	}
	switch e.Reason {
	case "":
		if e.Host == ruleset.HostName && e.Port != 0 {
			s.hostPorts[e.Port] = true
		}
	case event.NotAllowed, event.Port, event.DirectIP, event.Records:
		s.addUnlisted(e)
	default:
		s.leaveOut(e, notice.Why(e))
	}
}

func (s *Suggestion) addUnlisted(e event.Event) {
	rule, err := policy.ParseRule(notice.RuleFor(e))
	switch {
	case err != nil:
		s.leaveOut(e, "no rule can name it")
	case s.declined[cmp.Or(e.Host, e.IP.String())]:
		s.leaveOut(e, "you said no when you were asked about that host")
	case e.DNSType != "":
		s.addRecords(e)
	case e.Verdict == event.Audit && e.Proto == event.DNS:
		put(s, s.lookups, e.Host, e, maxRemembered)
	case e.Detail == "no such host":
		s.leaveOut(e, "there is no such host")
	default:
		if refusal := judge(s.open, rule.Pattern, e.Port); !refusal.Allowed() {
			e.Reason = refusal.Reason
			e.Rule = refusal.Rule.String()
			e.Detail = ""
			s.leaveOut(e, notice.Why(e))
			return
		}
		put(s, s.wanted, rule.Pattern.String(), e, maxNewRules)
		s.wantForTool(e.Tool, rule.Pattern)
		s.wantForRun(e, rule.Pattern)
	}
}

func (s *Suggestion) addRecords(e event.Event) {
	pattern, err := ruleset.ParsePattern(notice.RecordsRuleFor(e))
	if err != nil || e.DNSType != "SRV" && e.DNSType != "TXT" {
		s.leaveOut(e, "no rule can name it")
		return
	}
	put(s, s.records, pattern.String(), make(map[string]event.Event), maxNewRules)
	if byType, isKept := s.records[pattern.String()]; isKept {
		put(s, byType, e.DNSType, e, maxNewRules)
	}
}

// wantForRun leaves the run's rules as they are if only a tool lacks the host. A plain rule would lift their limits.
func (s *Suggestion) wantForRun(e event.Event, pattern ruleset.Pattern) {
	decision := judge(s.listed, pattern, e.Port)
	if e.Tool != "" && decision.Allowed() {
		s.used[decision.Rule.String()] = true
		return
	}
	put(s, s.runWants, pattern.String(), true, maxNewRules)
}

// judge says whether rules would let a connection through, to a public address.
func judge(rules *ruleset.Set, pattern ruleset.Pattern, port uint16) ruleset.Decision {
	target := ruleset.Target{Port: cmp.Or(port, 443)}
	if addr := pattern.Range().Addr(); addr.IsValid() {
		target.Host = ruleset.AddrHost(addr)
		return rules.Dial(target, addr, func(netip.Addr) bool { return false })
	}
	target.Host, _ = ruleset.ParseHost(pattern.Name()) // a pattern's name is a host
	return rules.Connect(target)
}

func (s *Suggestion) leaveOut(e event.Event, why string) {
	e.Process = event.Process{}
	put(s, s.leftOut, notice.What(e), why, maxLeftOut)
}

// put keeps the first value of each key, up to a limit.
func put[V any](s *Suggestion, m map[string]V, key string, value V, limit int) {
	if _, known := m[key]; known {
		return
	}
	if len(m) == limit {
		s.partial = true
		return
	}
	m[key] = value
}

// kept returns the run's own rules that its traffic used, with their limits,
// apart from those that its presets bring.
func (s *Suggestion) kept(presets policy.Policy) []ruleset.Rule {
	brought := make(map[string]bool)
	for _, rule := range presets.Network.Allow {
		brought[policy.DescribeRule(rule)] = true
	}
	return slices.DeleteFunc(slices.Clone(s.ran.Network.Allow), func(rule ruleset.Rule) bool {
		// A narrower rule on the same host is kept too, or the rule that was used would grant more than it did.
		isNeeded := s.used[rule.Pattern.String()] || s.narrowsUsed(rule) || s.isNeededByTool(rule)
		return !isNeeded || brought[policy.DescribeRule(rule)]
	})
}

// narrowsUsed reports whether a rule sets limits on hosts that a used rule would otherwise open.
func (s *Suggestion) narrowsUsed(rule ruleset.Rule) bool {
	if !rule.Inspects() {
		return false
	}
	host, err := ruleset.ParseHost(rule.Pattern.Name())
	if err != nil {
		host = ruleset.AddrHost(rule.Pattern.Range().Addr())
	}
	return slices.ContainsFunc(s.ran.Network.Allow, func(other ruleset.Rule) bool {
		covers := other.Pattern.MatchesHost(host) || other.Pattern.Name() == rule.Pattern.Name()
		return covers && s.used[other.Pattern.String()]
	})
}
