package watch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/internal/sys/cure"
)

// footer returns a rule, the details or a message, and the keys. Its height depends only on the window's.
func (b *board) footer(width int, isRoomy bool, now time.Time) []line {
	height := 2
	if isRoomy {
		height = 3
	}
	rule := faint.cell(strings.Repeat("─", width))
	return indented(slices.Concat([]line{rule}, fill(b.details(width, height), height), []line{b.keys(width, now)}))
}

func (b *board) details(width, height int) []line {
	i := b.cursor.index()
	switch {
	case i < 0 && b.message.text != "":
		return wrap(b.message.span(), width, height)
	case i < 0:
		return b.problems(width, height)
	}
	r := b.rows[i]
	lines := []line{bold.cell(r.destination()).clipStart(width)}
	if b.message.text != "" {
		return append(lines, wrap(b.message.span(), width, height-1)...)
	}
	lines[0] = apart(lines[0], faint.cell("run "+r.run.ID), width)
	return append(lines, wrap(plain.of(r.explain()), width, height-1)...)
}

func (m message) span() span {
	if m.isProblem {
		return waiting.of(m.text)
	}
	return good.of(m.text)
}

// problems names the first run that cannot be read in full.
func (b *board) problems(width, height int) []line {
	for _, r := range b.runs {
		if r.problem != nil {
			return wrap(problem(r.label()+": "+cure.Explain(r.problem)).span(), width, height)
		}
	}
	return nil
}

// explain puts Postern's own words first, so that the task's text cannot push them out of view.
func (r row) explain() string {
	if q := r.question; q != nil {
		text := "Press a to allow " + q.Scope() + ". "
		if q.Waiting == 0 {
			text += "The program has given up, so that serves its next try. "
		}
		return text + "Asked by " + strings.TrimSuffix(q.Who()+": "+q.Request(), ": ")
	}
	e := r.refusal.latest
	var text string
	switch {
	case r.refusal.isAllowed:
		text = "It has been allowed since. "
	case !r.run.isLive():
		text = "The run has ended. "
	case r.grant() != grant{}:
		text = "Press a to allow " + r.grant().String() + ask.ToolScope(r.refusal.tool) + ". "
	}
	if fix := notice.Fix(e); fix != "" && r.grant() == (grant{}) {
		text += "To allow it in a new run: " + fix + ". "
	}
	verb := "Refused"
	if e.Verdict == event.Audit {
		verb = "Only --audit let it pass"
	}
	text += fmt.Sprintf("%s: %s. By %s", verb, notice.Why(e), cmp.Or(e.Process.Exe, "an unknown program"))
	if e.Method != "" {
		text += ": " + e.Method + " " + e.Path
	}
	return text
}

// keys names those that do something now. A narrow window gets shorter words.
func (b *board) keys(width int, now time.Time) line {
	type hint struct{ key, long, short string }
	var hints []hint
	if i := b.cursor.index(); i >= 0 && b.cursor.isReady(now) {
		if b.rows[i].takes(record.AnswerRun) {
			hints = append(hints, hint{"a", "allow for this run", "allow"})
		}
		if b.rows[i].takes(record.AnswerAlways) {
			hints = append(hints, hint{"s", "allow and save for the project", "save"})
		}
		if b.rows[i].takes(record.AnswerNo) {
			hints = append(hints, hint{"d", "deny", "deny"})
		}
	}
	if len(b.rows) > 0 {
		hints = append(hints, hint{"↑↓", "choose a row", "choose"})
	}
	var long, short line
	for _, h := range append(hints, hint{"q", "quit", "quit"}) {
		long = append(long, heading.of(h.key), plain.of(" "+h.long), blanks(3))
		short = append(short, heading.of(h.key), plain.of(" "+h.short), blanks(2))
	}
	if long.width() <= width {
		return long
	}
	return short[:len(short)-1].clip(width)
}
