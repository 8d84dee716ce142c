package watch

import (
	"strconv"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/ruleset"
)

// source names this view in a run's record.
const source = "postern watch"

// grant is what a key would allow: a rule, or else a port of the host's localhost. The zero grant is nothing.
type grant struct {
	rule     string
	hostPort uint16
}

func (g grant) String() string {
	if g.hostPort != 0 {
		return "your localhost:" + strconv.Itoa(int(g.hostPort))
	}
	return g.rule
}

// grant returns the live change that would cure a refusal, if one would.
func (r refusal) grant() grant {
	e := r.latest
	if notice.Fix(e) == "" || e.DNSType != "" {
		return grant{}
	}
	address := ruleset.AddrHost(e.IP)
	switch {
	case e.Reason == event.NotAllowed, e.Reason == event.Port, e.Reason == event.DirectIP:
		return grant{rule: notice.RuleFor(e)}
	case e.Reason == event.Localhost && e.Host == ruleset.HostName:
		return grant{hostPort: e.Port}
	case e.Reason == event.PrivateAddress && e.Rule == "" && !address.IsLocalhost():
		return grant{rule: ruleset.Target{Host: address, Port: e.Port}.String()}
	}
	return grant{}
}

// isCuredBy reports whether the rules that were added hold the refusal's grant, or a wider one.
func (r refusal) isCuredBy(added *ruleset.Set) bool {
	e := r.latest
	host, _ := ruleset.ParseHost(e.Host) // no rule allows the zero host
	if e.Host == "" || e.Reason == event.PrivateAddress {
		host = ruleset.AddrHost(e.IP)
	}
	decision := added.Connect(ruleset.Target{Host: host, Port: e.Port})
	if e.Port == 0 {
		decision = added.Lookup(host)
	}
	return decision.Allowed() && r.grant() != grant{}
}

// action is the user's decision about one row.
type action struct {
	row
	answer record.Answer
}

// message tells the user what came of a key.
type message struct {
	text      string
	isProblem bool
}

func (a action) carryOut() message {
	var outcome control.Outcome
	var err error
	if a.question != nil {
		_, err = ask.Answer.Call(a.run.ID, ask.Reply{ID: a.question.ID, Answer: a.answer, Source: source})
	} else {
		outcome, err = control.Apply(a.run.ID, a.change())
	}
	done := a.grant().String() + " is " + a.answer.Words()
	switch {
	case err != nil:
		return problem(cure.Explain(err))
	case len(outcome.Warnings) > 0:
		return problem(done + ", but " + outcome.Warnings[0])
	}
	return message{text: done + "."}
}

func (a action) change() control.Change {
	change := control.Change{Tool: a.refusal.tool, Save: a.answer == record.AnswerAlways, Source: source}
	if granted := a.grant(); granted.hostPort != 0 {
		change.HostPorts = []string{strconv.Itoa(int(granted.hostPort))}
	} else {
		change.Allow = []string{granted.rule}
	}
	return change
}

func problem(explained string) message {
	return message{text: strings.ReplaceAll(explained, "\n", ". "), isProblem: true}
}
