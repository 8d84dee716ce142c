package ruleset

import "github.com/postern/postern/event"

// Decision is a verdict with its reason. The zero Decision denies.
type Decision struct {
	Verdict event.Verdict
	// Reason is set unless the verdict is event.Allow.
	Reason event.Reason
	// Rule is the pattern that decided, if one did.
	Rule Pattern
}

// Allowed reports whether the attempt may go ahead, which under audit it may
// although the allowlist does not cover it.
func (d Decision) Allowed() bool { return d.Verdict == event.Allow || d.Verdict == event.Audit }

// Event describes one attempt at t with this outcome.
func (d Decision) Event(proto event.Proto, t Target) event.Event {
	e := event.Event{
		Verdict: d.Verdict, Reason: d.Reason, Rule: d.Rule.text,
		Proto: proto, Host: t.Host.name, IP: t.Host.addr, Port: t.Port,
		Amounts: event.Amounts{Count: 1},
	}
	if !d.Allowed() {
		e.Verdict = event.Deny
	}
	return e
}

// Refuse returns a denial that no rule made.
func Refuse(reason event.Reason) Decision { return Decision{Verdict: event.Deny, Reason: reason} }

func allow(rule Pattern) Decision { return Decision{Verdict: event.Allow, Rule: rule} }
