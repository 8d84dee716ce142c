package report

import (
	"bufio"
	_ "embed" // for the style sheet
	"fmt"
	"html"
	"io"
	"strings"
)

//go:embed style.css
var styleSheet string

// The page forbids itself scripts and every fetch, in case escaping should ever fail.
const pageStart = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%[1]s</title>
<style>
%[2]s</style>
<main>
<h1>%[1]s</h1>
`

// WriteHTML writes one page that needs no other file. Text from the record
// stands only in elements, never in an attribute.
func (d Document) WriteHTML(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, pageStart, d.title, styleSheet)
	for _, s := range d.sections {
		if s.title != "" {
			fmt.Fprintf(out, "<h2>%s</h2>\n", s.title)
		}
		for _, paragraph := range s.paragraphs {
			fmt.Fprintf(out, "<p>%s</p>\n", paragraph.html())
		}
		writeOutline(out, s.outline)
		s.table.writeHTML(out)
		if len(s.bullets) > 0 {
			fmt.Fprintln(out, "<ul>")
			for _, bullet := range s.bullets {
				fmt.Fprintf(out, "<li>%s</li>\n", bullet.html())
			}
			fmt.Fprintln(out, "</ul>")
		}
		if s.listing != "" {
			listing := html.EscapeString(s.listing)
			fmt.Fprintf(out, "<details><summary>%s</summary><pre>%s</pre></details>\n", s.label, listing)
		}
	}
	fmt.Fprintln(out, "</main>\n</html>")
	return out.Flush()
}

// writeOutline leaves out the end tags of items, as HTML allows.
func writeOutline(out io.Writer, items []item) {
	open := 0
	for _, entry := range items {
		if entry.depth >= open {
			fmt.Fprint(out, `<ul class="story">`)
		} else {
			fmt.Fprint(out, strings.Repeat("</ul>", open-entry.depth-1))
		}
		open = entry.depth + 1
		fmt.Fprintf(out, "<li>%s\n", entry.text.html())
	}
	fmt.Fprint(out, strings.Repeat("</ul>", open))
}

func (t table) writeHTML(out io.Writer) {
	if len(t.rows) == 0 {
		return
	}
	if t.header == nil {
		fmt.Fprintln(out, `<table class="facts">`)
	} else {
		fmt.Fprintf(out, "<table>\n<tr><th>%s</th></tr>\n", strings.Join(t.header, "</th><th>"))
	}
	for _, row := range t.rows {
		fmt.Fprint(out, "<tr>")
		for _, cell := range row {
			fmt.Fprintf(out, "<td>%s</td>", cell.html())
		}
		fmt.Fprintln(out, "</tr>")
	}
	fmt.Fprintln(out, "</table>")
}

func (l line) html() string {
	var out strings.Builder
	for _, s := range l {
		text := html.EscapeString(s.text)
		switch s.kind {
		case plain:
			out.WriteString(text)
		case alert:
			out.WriteString("<strong>" + text + "</strong>")
		case aside:
			out.WriteString("<small>" + text + "</small>")
		case literal:
			out.WriteString("<code>" + text + "</code>")
		case timeline:
			writeTimeline(&out, s.counts)
		}
	}
	return out.String()
}

func writeTimeline(out io.Writer, counts []uint64) {
	const (
		height = 16
		start  = `<svg viewBox="0 0 %d %d" preserveAspectRatio="none" role="img" ` +
			`aria-label="Attempts over the length of the run">`
		bar = `<rect x="%d.1" y="%d" width=".8" height="%d"><title>%d</title></rect>`
	)
	fmt.Fprintf(out, start, len(counts), height)
	for i, level := range levels(counts, height-3) {
		if level > 0 {
			fmt.Fprintf(out, bar, i, height-3-level, height, counts[i])
		}
	}
	fmt.Fprint(out, "</svg>")
}
