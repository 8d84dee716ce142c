// Package report sums a record up for a reviewer. Build decides what is said,
// as a Document of plain text; the two writers alone know markup and escaping.
package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/safetext"
)

// Document is a report, ready to be written.
type Document struct {
	title    string
	sections []section
}

// section shows its parts in the order of the fields. One without a title continues the one before.
type section struct {
	title      string
	paragraphs []line
	outline    []item
	table      table
	bullets    []line
	// listing is preformatted text from the record, which is shown folded under its label.
	label, listing string
}

// item is an entry of a nested list. Its depth starts at 0, and is at most one more than that of the item before.
type item struct {
	depth int
	text  line
}

type table struct {
	header []string // nil if the first column holds the labels
	rows   [][]line
}

type line []span

type spanKind int

const (
	plain    spanKind = iota // Postern's own words
	alert                    // the same, where they need attention
	aside                    // the same, where they are a detail
	literal                  // anything read from a record, which is escaped
	timeline                 // counts over the length of the run
)

type span struct {
	kind   spanKind
	text   string
	counts []uint64
}

// words is for Postern's own text: no argument may be a string from a record.
func words(format string, args ...any) line {
	return line{{kind: plain, text: fmt.Sprintf(format, args...)}}
}

func warning(text string) line { return line{{kind: alert, text: text}} }

func detail(text string) line { return line{{kind: aside, text: text}} }

// quoted shows text that cannot be trusted.
func quoted(text string) line { return quotedUpTo(text, 240) }

func quotedUpTo(text string, maxShown int) line {
	if text == "" {
		return nil
	}
	// Some Markdown renderers give up on a code span that needs a very long fence.
	text = strings.ReplaceAll(safetext.Escape(text), "````", `\x60\x60\x60\x60`)
	return line{{kind: literal, text: safetext.Clip(text, maxShown)}}
}

// join makes one line of several.
func join(parts ...line) line { return slices.Concat(parts...) }

// warnAbout is a warning, followed by the untrusted text that it is about.
func warnAbout(text, subject string) line { return join(warning(text), words(" "), quoted(subject)) }

// notListed says how many more there are, and which command shows them.
func notListed(count uint64, noun, command string) line {
	return join(warning("Not listed: "+notice.Count(count, "more "+noun)+"."), words(" See "), quoted(command), words("."))
}

func (s *section) addBullet(parts ...line) { s.bullets = append(s.bullets, join(parts...)) }

func (t *table) add(cells ...line) { t.rows = append(t.rows, cells) }

// levels scales counts from 1 to top, so that a single attempt still shows. Zero stays zero.
func levels(counts []uint64, top int) []int {
	var most uint64
	for _, count := range counts {
		most = max(most, count)
	}
	scaled := make([]int, len(counts))
	for i, count := range counts {
		if count > 0 {
			scaled[i] = 1 + int(float64(top-1)*float64(count)/float64(most))
		}
	}
	return scaled
}
