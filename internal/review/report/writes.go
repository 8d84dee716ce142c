package report

import (
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record/notice"
)

// writeRows is large, since a reviewer must see each of these.
const writeRows = 100

// write is one kind of request that used a credential and could have changed something.
type write struct{ credential, request, operation, tool string }

func (t *tally) addWrite(e event.Event) {
	t.writeCount += e.Count
	request := e.Method + " " + e.Destination() + e.Path
	if e.Overflow {
		request = "past the record's size cap"
	}
	t.writes.add(write{e.Credential, request, e.Operation, e.Tool}, e, writeRows)
}

func (t *tally) writesHeadline() line {
	if t.writeCount == 0 {
		return nil
	}
	return join(words(" "), warning(notice.Count(t.writeCount, "writing request")+" used a credential."))
}

func (t *tally) writeSections() []section {
	if t.writeCount == 0 {
		return nil
	}
	s := section{title: "Writes with your credentials"}
	s.paragraphs = []line{words("These requests went out in your name. Discarding the run does not undo them.")}
	s.table.header = []string{"First at", "Credential", "Request", "What it asked for", "Times"}
	shown, others := t.writes.top(writeRows, func(*group[write]) uint64 { return 0 }) // in the order of time
	for _, g := range shown {
		times := words("%d", g.Count)
		if g.failed > 0 {
			times = join(times, words(", %d with no reply", g.failed))
		}
		request := join(quoted(g.key.request), inTool(g.key.tool))
		s.table.add(words("%s", t.since(g.first)), quoted(g.key.credential), request, quoted(g.key.operation), times)
	}
	if others.Count > 0 {
		s.addBullet(notListed(others.Count, "request", "postern log --json"))
	}
	return []section{s}
}
