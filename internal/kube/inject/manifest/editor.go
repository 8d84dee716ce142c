package manifest

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// editor copies a document's text from start to end, and changes entries on the way, in the document's own layout.
type editor struct {
	source
	output strings.Builder
	// copied is how much of the source has been dealt with.
	copied int
	layout layout
	// step is how far the document indents inside brackets.
	step string
}

// gap is the text between two entries that stay. One of the two may be nil.
type gap struct {
	before, after *entry
	dropped       []entry
	added         []step
	flow          bool
}

func newEditor(s source, root *yaml.Node, quotesLines bool) *editor {
	e := &editor{source: s, step: "  ", layout: layout{quotesLines: quotesLines}}
	e.layout.indentsLists, _ = s.indentsLists(root)
	if isFlow(root) && len(root.Content) > 0 && s.beginsLine(s.start(root.Content[0])) {
		e.step = s.margin(s.start(root.Content[0]))
	}
	return e
}

// splice puts text in the place of a part of the source. Calls come in the order of the source.
func (e *editor) splice(start, end int, text string) {
	e.output.WriteString(e.text[e.copied:max(start, e.copied)])
	e.output.WriteString(strings.ReplaceAll(text, "\n", e.newline))
	e.copied = max(end, e.copied)
}

func (e *editor) result() string { return e.output.String() + e.text[e.copied:] }

// print returns a new entry that lines up with a sibling, without the first line's indentation.
func (e *editor) print(s step, sibling entry, flow bool) string {
	var text string
	isKeyed := sibling.key != nil
	switch {
	case !flow && isKeyed:
		text = e.layout.print(Map(s.key, s.want))
	case !flow:
		text = "- " + indent(e.layout.print(s.want), "  ")
	case e.beginsLine(sibling.start):
		text = printIndented(s.want, e.step)
	default:
		text = printFlow(s.want)
	}
	if flow && isKeyed {
		text = quote(s.key) + ": " + text
	}
	if !strings.Contains(text, "\n") {
		return text
	}
	return indent(text, e.indentation(sibling))
}

// indent indents all lines but the first and the empty ones.
func indent(text, margin string) string {
	lines := strings.Split(text, "\n")
	for i := 1; i < len(lines); i++ {
		if lines[i] != "" {
			lines[i] = margin + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

func (e *editor) indentation(sibling entry) string {
	if e.beginsLine(sibling.start) {
		return e.margin(sibling.start)
	}
	return strings.Repeat(" ", len(e.margin(sibling.start)))
}

// replace prints an entry anew. A comment at its end stays on the first line.
func (e *editor) replace(s step, flow bool) {
	text := e.print(s, *s.old, flow)
	first, rest, hasMore := strings.Cut(text, "\n")
	if flow || !hasMore {
		e.splice(s.old.start, s.old.end, text)
		return
	}
	e.splice(s.old.start, s.old.end, first)
	end := e.afterOwnComments(*s.old)
	e.splice(end, end, "\n"+rest)
}

func (e *editor) fill(g gap) {
	if len(g.dropped)+len(g.added) == 0 {
		return
	}
	if g.flow {
		e.fillFlow(g)
	} else {
		e.fillBlock(g)
	}
}

func (e *editor) fillFlow(g gap) {
	sibling := *cmp.Or(g.before, g.after)
	separator := ", "
	if e.beginsLine(sibling.start) {
		separator = ",\n" + e.indentation(sibling)
	}
	var texts []string
	for _, s := range g.added {
		texts = append(texts, e.print(s, sibling, true))
	}
	if g.before == nil {
		first := append(g.dropped, sibling)[0]
		e.splice(first.start, sibling.start, strings.Join(append(texts, ""), separator))
		return
	}
	last := append([]entry{sibling}, g.dropped...)[len(g.dropped)]
	e.splice(sibling.end, last.end, strings.Join(append([]string{""}, texts...), separator))
}

func (e *editor) fillBlock(g gap) {
	previous := g.before
	for i, dropped := range g.dropped {
		start := dropped.start
		if e.beginsLine(start) {
			start = max(e.lineStart(start)-len(e.newline), 0)
		}
		e.splice(start, e.afterOwnComments(dropped), "")
		previous = &g.dropped[i]
	}
	// If the entry right after a list's dash has gone, the next one moves up to it.
	if g.before == nil && len(g.added) == 0 && !e.beginsLine(g.dropped[0].start) {
		e.splice(e.copied, e.skipAny(e.copied, whitespace), "")
	}
	sibling := *cmp.Or(previous, g.after)
	margin := e.indentation(sibling)
	for _, s := range g.added {
		text := e.print(s, sibling, false)
		switch {
		case previous != nil:
			end := e.afterOwnComments(sibling)
			e.splice(end, end, "\n"+margin+text)
		case e.beginsLine(sibling.start):
			start := e.beforeOwnComments(sibling)
			e.splice(start, start, margin+text+"\n")
		default:
			e.splice(sibling.start, sibling.start, text+"\n"+margin)
		}
	}
}
