package watch

import (
	"slices"
	"strings"

	"github.com/muesli/termenv"
	"github.com/rivo/uniseg"

	"github.com/postern/postern/internal/sys/safetext"
)

type style struct {
	colour                      termenv.Color
	isBold, isFaint, isReversed bool
}

var (
	plain   = style{}
	bold    = style{isBold: true}
	faint   = style{isFaint: true}
	good    = style{colour: termenv.ANSIGreen}
	bad     = style{colour: termenv.ANSIRed}
	waiting = style{colour: termenv.ANSIYellow}
	urgent  = style{colour: termenv.ANSIYellow, isBold: true}
	accent  = style{colour: termenv.ANSICyan}
	heading = style{colour: termenv.ANSICyan, isBold: true}
	chosen  = style{isReversed: true}
)

// span is text that is safe on a terminal. Only style.of makes one from outside text.
type span struct {
	text string
	style
}

// of escapes text. Escaping it twice changes nothing.
func (s style) of(text string) span { return span{safetext.Escape(text), s} }

type line []span

const ellipsis = "…"

func blanks(count int) span { return span{text: strings.Repeat(" ", max(count, 0))} }

func (l line) width() int {
	total := 0
	for _, part := range l {
		total += uniseg.StringWidth(part.text)
	}
	return total
}

// in returns the line in one style.
func (l line) in(s style) line {
	restyled := slices.Clone(l)
	for i := range restyled {
		restyled[i].style = s
	}
	return restyled
}

// split returns as much of the line as fits the width, and the rest. It parts no character.
func (l line) split(width int) (head, rest line) {
	for i, part := range l {
		taken := 0
		for clusters := uniseg.NewGraphemes(part.text); clusters.Next(); {
			width -= clusters.Width()
			if width < 0 {
				head = append(slices.Clone(l[:i]), span{part.text[:taken], part.style})
				return head, append(line{{part.text[taken:], part.style}}, l[i+1:]...)
			}
			taken += len(clusters.Str())
		}
	}
	return l, nil
}

// clip cuts the line's end off.
func (l line) clip(width int) line {
	if l.width() <= width {
		return l
	}
	head, rest := l.split(width - 1)
	return append(head, span{ellipsis, rest[0].style})
}

// clipStart cuts the line's start off. It is for a host's name, whose end says whose host it is.
func (l line) clipStart(width int) line {
	if l.width() <= width {
		return l
	}
	_, rest := l.split(l.width() - width + 1)
	return append(line{{ellipsis, l[0].style}}, rest...).clip(width)
}

func (l line) pad(width int) line { return append(slices.Clip(l), blanks(width-l.width())) }

// wrap breaks text between words where it can, into at most so many lines.
func wrap(s span, width, most int) []line {
	var lines []line
	for len(lines) < most-1 && uniseg.StringWidth(s.text) > width {
		head, _ := line{s}.split(width)
		end := len(head[0].text)
		if space := strings.LastIndex(head[0].text, " "); space > 0 {
			end = space
		}
		lines = append(lines, line{{s.text[:end], s.style}})
		s.text = strings.TrimLeft(s.text[end:], " ")
	}
	return append(lines, line{s}.clip(width))
}

// apart puts one line at the left and another at the right. The right one goes if both do not fit.
func apart(left, right line, width int) line {
	gap := width - left.width() - right.width()
	if gap < 1 {
		return left.clip(width)
	}
	return slices.Concat(left, line{blanks(gap)}, right)
}
