package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// WriteMarkdown writes GitHub's flavour, which is safe on a terminal too. Text
// from the record stands only in code spans and blocks, where it can be no
// link, image, tag or mention.
func (d Document) WriteMarkdown(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "# %s\n", d.title)
	for _, s := range d.sections {
		if s.title != "" {
			fmt.Fprintf(out, "\n## %s\n", s.title)
		}
		for _, paragraph := range s.paragraphs {
			fmt.Fprintf(out, "\n%s\n", paragraph.markdown())
		}
		if len(s.outline) > 0 {
			fmt.Fprintln(out)
		}
		for _, entry := range s.outline {
			fmt.Fprintf(out, "%s* %s\n", strings.Repeat("  ", entry.depth), entry.text.markdown()) // a dash would join it to the bullets
		}
		s.table.writeMarkdown(out)
		if len(s.bullets) > 0 {
			fmt.Fprintln(out)
		}
		for _, bullet := range s.bullets {
			fmt.Fprintf(out, "- %s\n", bullet.markdown())
		}
		if s.listing != "" {
			fence := "``" + fenceFor(s.listing)
			fmt.Fprintf(out, "\n<details><summary>%s</summary>\n\n", s.label)
			fmt.Fprintf(out, "%s\n%s\n%s\n\n</details>\n", fence, s.listing, fence)
		}
	}
	return out.Flush()
}

func (t table) writeMarkdown(out io.Writer) {
	if len(t.rows) == 0 {
		return
	}
	header := t.header
	if header == nil {
		header = make([]string, len(t.rows[0]))
	}
	fmt.Fprintf(out, "\n| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	// Renderers disagree on a bar after a backslash, so that one is spelled out.
	bars := strings.NewReplacer(`\|`, `\\x7c`, "|", `\|`)
	for _, row := range t.rows {
		for _, cell := range row {
			fmt.Fprintf(out, "| %s ", bars.Replace(cell.markdown()))
		}
		fmt.Fprintln(out, "|")
	}
}

func (l line) markdown() string {
	var out strings.Builder
	for _, s := range l {
		switch s.kind {
		case plain, aside:
			out.WriteString(s.text)
		case alert:
			out.WriteString("**" + s.text + "**")
		case literal:
			fence := fenceFor(s.text)
			if len(fence) > 1 {
				s.text = " " + s.text + " "
			}
			out.WriteString(fence + s.text + fence)
		case timeline:
			bars := []rune("·▁▂▃▄▅▆▇█")
			out.WriteByte('`')
			for _, level := range levels(s.counts, len(bars)-1) {
				out.WriteRune(bars[level])
			}
			out.WriteByte('`')
		}
	}
	return out.String()
}

// fenceFor returns more backticks than the text has in a row.
func fenceFor(text string) string {
	var longest, run int
	for _, c := range []byte(text) {
		if c == '`' {
			run++
		} else {
			run = 0
		}
		longest = max(longest, run)
	}
	return strings.Repeat("`", longest+1)
}
