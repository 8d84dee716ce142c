package report

import (
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/workspace"
)

const toolRows = 40

// toolUse is where one tool went, or that it was refused.
type toolUse struct {
	tool, destination string
	isRefused         bool
}

func (t *tally) addToolUse(e event.Event) {
	switch {
	case e.Tool == "":
	case e.Verdict == event.Deny:
		t.tools.add(toolUse{tool: e.Tool, isRefused: true}, e, maxDestinations)
	case e.Proto != event.DNS:
		t.tools.add(toolUse{tool: e.Tool, destination: e.Destination()}, e, maxDestinations)
	}
}

// inTool ends a phrase about a program, if that ran in a tool's box.
func inTool(name string) line {
	if name == "" {
		return nil
	}
	return join(words(" in the tool "), quoted(name))
}

func (t *tally) toolSections(rec record.Record) []section {
	if len(t.tools.byKey)+len(rec.OutsideTools) == 0 {
		return nil
	}
	s := section{title: "Tools"}
	s.table.header = []string{"Tool", "Destination", "Times", "Sent", "Received"}
	shown, others := t.tools.top(toolRows, func(*group[toolUse]) uint64 { return 0 }) // in the order of time
	for _, g := range shown {
		destination := quoted(g.key.destination)
		if g.key.isRefused {
			destination = warning("refused attempts")
		}
		s.table.add(quoted(g.key.tool), destination, words("%d", g.Count),
			words("%s", workspace.Size(g.BytesSent)), words("%s", workspace.Size(g.BytesReceived)))
	}
	if others.Count > 0 {
		s.addBullet(notListed(others.Count, "attempt", "postern log"))
	}
	const maxSentence = 1000
	for _, sentence := range rec.OutsideTools[:min(len(rec.OutsideTools), warningLines)] {
		s.addBullet(warning("Outside its tool:"), words(" "), quotedUpTo(sentence, maxSentence))
	}
	if len(rec.OutsideTools) > warningLines {
		s.addBullet(notListed(uint64(len(rec.OutsideTools)-warningLines), "warning", "postern status --json"))
	}
	return []section{s}
}
