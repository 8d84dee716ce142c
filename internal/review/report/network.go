package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/workspace"
)

// These keep a report short enough for a pull request.
const (
	refusalRows     = 60 // shared among the programs
	destinationRows = 25
	modelRows       = 15
)

func (t *tally) refusalSections() []section {
	overview := section{title: "Refusals"}
	if len(t.programs) == 0 {
		overview.paragraphs = []line{words("The record holds no refusal.")}
		return []section{overview}
	}
	programs := slices.SortedFunc(maps.Values(t.programs), func(a, b *program) int {
		return cmp.Or(a.first.Compare(b.first), strings.Compare(a.exe, b.exe))
	})
	length := t.length.Round(time.Millisecond)
	overview.table.header = []string{"Program", "Attempts", "Timeline, 0 to " + length.String()}
	details := section{table: table{header: []string{"First at", "Program", "Tried", "Why it was refused", "Times"}}}
	rowsEach := max(refusalRows/len(programs), 1)
	equalWeight := func(*group[refusal]) uint64 { return 0 } // so the earliest are shown
	var unlisted uint64
	for _, p := range programs {
		overview.table.add(p.name(p.exe), words("%d", p.count), line{{kind: timeline, counts: p.timeline[:]}})
		kinds, others := p.kinds.top(rowsEach, equalWeight)
		baseName := p.exe[strings.LastIndexByte(p.exe, '/')+1:]
		for _, g := range kinds {
			details.table.add(words("%s", t.since(g.first)), join(p.name(baseName), inTool(g.key.Tool)), attempt(g.key), cause(g.key), words("%d", g.Count))
		}
		unlisted += others.Count
	}
	if unlisted > 0 {
		details.addBullet(notListed(unlisted, "attempt", "postern log --denied"))
	}
	return []section{overview, details}
}

func (p *program) name(shown string) line {
	switch p.exe {
	case "":
		return words("unknown")
	case otherPrograms:
		return words("other programs")
	}
	return quoted(shown)
}

func attempt(e event.Event) line {
	switch {
	case e.Overflow:
		return join(quoted(string(e.Proto)), words(", past the record's size cap"))
	case e.Proto == event.DNS && e.Host != "":
		return join(words("lookup of "), quoted(e.Host))
	case e.Method != "":
		return quoted(e.Method + " " + e.Destination() + e.Path)
	}
	return quoted(strings.TrimSpace(string(e.Proto) + " " + e.Destination()))
}

// cause uses the notices' wording only where that holds no text from the record.
func cause(e event.Event) (why line) {
	bare := event.Event{Reason: e.Reason, Proto: e.Proto, IP: e.IP.WithZone("")}
	worded := []event.Reason{
		event.NotAllowed, event.Port, event.DirectIP, event.Localhost, event.NameMismatch,
		event.Protocol, event.Malformed, event.Limit, event.Credential, event.HostedTool, event.Budget, event.Records,
		event.Git, event.GraphQL,
	}
	if e.IP.IsValid() {
		worded = append(worded, event.PrivateAddress)
	}
	if slices.Contains(worded, e.Reason) {
		why = words("%s", notice.Why(bare))
	} else {
		why = quoted(string(e.Reason))
	}
	addFact := func(label, text string) {
		if text != "" {
			why = join(why, words("; %s ", label), quoted(text))
		}
	}
	addFact("rule", e.Rule)
	addFact("model", e.Model)
	addFact("detail", e.Detail)
	if e.Verdict == event.Audit {
		return join(warning("Let through by --audit:"), words(" "), why)
	}
	return why
}

func (t *tally) trafficSection() section {
	s := section{title: "Where data went"}
	s.table.header = []string{"Destination", "Connections or requests", "Sent", "Received"}
	shown, others := t.traffic.top(destinationRows, func(g *group[string]) uint64 { return g.BytesSent })
	row := func(name, count line, a event.Amounts) {
		s.table.add(name, count, words("%s", workspace.Size(a.BytesSent)), words("%s", workspace.Size(a.BytesReceived)))
	}
	for _, g := range shown {
		name := quoted(g.key)
		count := words("%d", g.Count)
		if g.key == "" {
			name = words("not recorded")
		}
		if g.failed > 0 {
			count = join(count, words(", %d failed", g.failed))
		}
		if g.audited > 0 {
			count = join(count, words(", "), warning("not on the allowlist"))
		}
		row(name, count, g.Amounts)
	}
	if others != (event.Amounts{}) {
		row(words("all others"), words("%d", others.Count), others)
	}
	if len(shown) == 0 {
		s.paragraphs = []line{words("The record holds no connection that left the box.")}
	}
	return s
}

func (t *tally) modelSection() section {
	s := section{title: "Model use"}
	s.table.header = []string{"Model", "Host", "Requests", "Input tokens", "Output tokens", "Cache read", "Cache write"}
	shown, others := t.models.top(modelRows, func(g *group[modelKey]) uint64 { return g.Tokens.Input + g.Tokens.Output })
	row := func(model, host line, a event.Amounts) {
		s.table.add(model, host, words("%d", a.Count),
			words("%d", a.Tokens.Input), words("%d", a.Tokens.Output),
			words("%d", a.Tokens.CacheRead), words("%d", a.Tokens.CacheWrite))
	}
	for _, g := range shown {
		row(quoted(g.key.model), quoted(g.key.host), g.Amounts)
	}
	if others != (event.Amounts{}) {
		row(words("all others"), nil, others)
	}
	if len(shown) == 0 {
		s.paragraphs = []line{words("None recorded. It is seen only at the model endpoints that the policy lists.")}
	}
	return s
}
