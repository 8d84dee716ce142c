package proxy

import (
	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// denial describes a refusal of this connection that no rule made.
func (c *client) denial(proto event.Proto, reason event.Reason, detail string) event.Event {
	e := ruleset.Refuse(reason).Event(proto, c.target)
	e.Detail = detail
	return e
}

// failure describes an attempt that was let through and then failed. It keeps
// the attempt's reason, which is set if only audit let it through.
func failure(attempt event.Event, detail string) event.Event {
	attempt.Verdict = event.Error
	attempt.Detail = detail
	return attempt
}

// record emits e, and returns it with the process filled in.
//
// The failure of an audited attempt is emitted with the verdict audit and the
// failure's detail. That the policy would have refused the attempt must not
// depend on what the server did.
func (c *client) record(e event.Event) event.Event {
	if e.Verdict == event.Allow {
		e.Process = c.allowedProcess()
	} else {
		e.Process = c.process()
	}
	emitted := e
	if e.Verdict == event.Error && e.Reason != "" {
		emitted.Verdict = event.Audit
	}
	// A panic cuts the connection. What then fails, or looks cut short, is nobody's doing.
	if c.panicked.Load() && (emitted.Verdict == event.Error || emitted.Reason == event.Malformed) {
		return e
	}
	c.proxy.config.Events.Emit(emitted)
	if e.Reason != "" && e.Count > 0 {
		c.owedAudit.Store(nil)
	}
	return e
}

// oweAudit makes sure that an audited attempt is recorded even if it never gets
// as far as a dial, as when the client leaves without a word. Any audit or denial
// that is recorded in the meantime stands for it. Other verdicts owe nothing.
func (c *client) oweAudit(attempt event.Event) {
	if attempt.Verdict == event.Audit {
		c.owedAudit.Store(new(attempt))
		c.process() // now, while the socket is surely open
	}
}

func (c *client) recordOwedAudit() {
	if attempt := c.owedAudit.Load(); attempt != nil {
		c.record(*attempt)
	}
}
