package notice

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// maxRecent bounds what the task can read back.
const maxRecent = 100

// remember keeps a refusal for Denials, unless it repeats the one before.
func (b *Board) remember(e event.Event) {
	if len(b.recent) == 2*maxRecent {
		b.recent = slices.Delete(b.recent, 0, maxRecent)
	}
	if last := len(b.recent) - 1; last < 0 || subjectOf(b.recent[last]) != subjectOf(e) {
		b.recent = append(b.recent, e)
	}
}

// Denials lists the latest refusals that still stand, for a program in the box of a tool,
// or for "", of the task. The task sees those of its tools too, and a tool only its own.
func (b *Board) Denials(tool string, isAllowedNow func(event.Event) bool) string {
	b.mu.Lock()
	recent := slices.Clone(b.recent)
	b.mu.Unlock()
	recent = slices.DeleteFunc(recent, func(e event.Event) bool { return tool != "" && e.Tool != tool })
	if len(recent) == 0 {
		return "Postern has refused nothing so far.\n"
	}
	recent = slices.DeleteFunc(recent, isAllowedNow)
	if len(recent) == 0 {
		return "All that Postern refused lately has since been allowed, so try again.\n"
	}
	var text strings.Builder
	text.WriteString(advice + "The latest refusals, newest first:\n\n")
	listed := make(map[subject]bool)
	for _, e := range slices.Backward(recent) {
		if about := subjectOf(e); !listed[about] && len(listed) < maxRecent {
			listed[about] = true
			text.WriteString(messageWith(e, withLiveFix(e, Fix(e))))
		}
	}
	return text.String()
}

// IsAllowedNow reports whether the rules have come to allow what a denial refused.
// It is false for the reasons that no rule added during a run can lift.
func IsAllowedNow(denial event.Event, rules *ruleset.Set) bool {
	target := ruleset.Target{Host: ruleset.AddrHost(denial.IP), Port: denial.Port}
	if denial.Host != "" {
		target.Host, _ = ruleset.ParseHost(denial.Host) // the rules refuse the zero host
	}
	switch {
	case denial.Reason == event.PrivateAddress:
		needsGrant := func(netip.Addr) bool { return true }
		return rules.Dial(target, denial.IP, needsGrant).Allowed()
	case !lacksRule(denial) && denial.Reason != event.Localhost:
		return false
	case denial.DNSType != "":
		return rules.LookupRecord(target.Host, denial.DNSType).Allowed()
	case denial.Proto == event.DNS:
		return rules.Lookup(target.Host).Allowed()
	}
	return rules.Request(target, ruleset.Request{Method: denial.Method, Path: denial.Path}).Allowed()
}
