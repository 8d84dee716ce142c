package watch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/record/notice"
)

const (
	minWidth  = 36
	minHeight = 8
	// indent leaves room for the cursor's mark.
	indent = 2
)

// render returns the whole screen. The parts at the bottom have fixed places, and the list takes what is left.
func (b *board) render(width, height int, now time.Time) []line {
	b.isTooSmall = width < minWidth || height < minHeight
	if b.isTooSmall {
		return fill(wrap(plain.of("The window is too small. Press q to leave."), width, height), height)
	}
	inner := width - indent - 1
	isRoomy := height >= 20
	bottom := b.footer(inner, isRoomy, now)
	lines := []line{b.title(width, now)}
	room := height - len(lines) - len(bottom)
	if len(b.runs) == 0 {
		lines = append(lines, nil)
		lines = append(lines, indented(wrap(faint.of("No run is live. Each one appears here as it starts."), inner, 2))...)
		return append(fill(lines, height-len(bottom)), bottom...)
	}

	var gap []line
	if isRoomy {
		gap = []line{nil}
	}
	var body []line
	if room >= 6 {
		body = slices.Concat(gap, indented(b.runLines(inner, room/3, now)), gap)
	}
	room -= len(body)
	traffic := indented(b.trafficLines(inner, max(room/3, room-len(b.rows)-5)-len(gap)))
	if !isRoomy || len(traffic) == 0 {
		traffic = nil
	} else {
		traffic = slices.Concat(gap, traffic)
	}
	body = slices.Concat(body, fill(b.list(inner, room-len(traffic), gap, now), room-len(traffic)), traffic)
	return slices.Concat(lines, body, bottom)
}

// fill cuts lines to a height, or adds empty ones.
func fill(lines []line, height int) []line {
	return append(lines, make([]line, height)...)[:height]
}

func indented(lines []line) []line {
	for i, l := range lines {
		lines[i] = append(line{blanks(indent)}, l...)
	}
	return lines
}

func (b *board) countQuestions() int {
	count := 0
	for _, r := range b.runs {
		count += len(r.questions)
	}
	return count
}

func (b *board) title(width int, now time.Time) line {
	var live uint64
	for _, r := range b.runs {
		if r.isLive() {
			live++
		}
	}
	left := line{blanks(indent), heading.of("postern"), plain.of("   " + notice.Count(live, "live run"))}
	if count := b.countQuestions(); count > 0 {
		left = append(left, blanks(3), urgent.of(notice.Count(uint64(count), "question")))
	}
	if b.heldBack > 0 {
		left = append(left, blanks(3), waiting.of(notice.Count(uint64(b.heldBack), "newer refusal")), faint.of(" (Esc shows them)"))
	}
	return apart(left, line{faint.of(now.Format(time.TimeOnly))}, width-1)
}

// list returns the questions and the refusals, scrolled so that the chosen row is in view.
func (b *board) list(width, height int, gap []line, now time.Time) []line {
	questions := b.countQuestions()
	var lines []line
	selected := -1
	add := func(titles line, rows []line, first int) {
		lines = append(lines, append(line{blanks(indent)}, titles...))
		for i, l := range rows {
			if first+i == b.cursor.index() {
				selected = len(lines)
				lines = append(lines, append(line{heading.of("▸ ")}, l.pad(width).in(chosen)...))
			} else {
				lines = append(lines, append(line{blanks(indent)}, l...))
			}
		}
	}
	if questions > 0 {
		titles, rows := questionTable(b.rows[:questions], now).lines(width)
		add(titles, rows, 0)
		lines = append(lines, gap...)
	}
	if len(b.rows) > questions {
		titles, rows := refusalTable(b.rows[questions:]).lines(width)
		add(titles, rows, questions)
	} else {
		lines = append(lines, line{blanks(indent), faint.of("Nothing has been refused.")})
	}
	if slices.ContainsFunc(b.runs, func(r *run) bool { return r.forgotten > 0 }) {
		lines = append(lines, line{blanks(indent), faint.of("`postern log --denied` has the older ones.")}.clip(width))
	}
	return b.scroll(lines, selected, height)
}

// scroll keeps a line for saying how much is out of view.
func (b *board) scroll(lines []line, selected, height int) []line {
	if len(lines) <= height {
		b.top = 0
		return lines
	}
	shown := height - 1
	b.top = min(max(b.top, selected-shown+1), max(selected-1, 0), len(lines)-shown)
	var more []string
	if b.top > 0 {
		more = append(more, fmt.Sprintf("↑ %d more", b.top))
	}
	if below := len(lines) - b.top - shown; below > 0 {
		more = append(more, fmt.Sprintf("↓ %d more", below))
	}
	return append(lines[b.top:b.top+shown], line{blanks(indent), faint.of(strings.Join(more, "   "))})
}
