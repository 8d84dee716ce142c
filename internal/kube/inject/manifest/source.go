package manifest

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	whitespace = " \t\r\n"
	// lineBreaks are what the YAML library counts as such.
	lineBreaks = "\r\n\u0085\u2028\u2029"
)

// source finds nodes in a document's text. The YAML library says only where each starts.
type source struct {
	// text ends with a line break, as kubectl adds one before it parses.
	text    string
	newline string
	// offsets are the starts of JSON's nodes. YAML's have a line and a column.
	offsets map[*yaml.Node]int
	lines   []int
}

// entry is a key with its value, or a list's item with its dash.
type entry struct {
	start, end int
	key, value *yaml.Node
}

func newSource(text string) source {
	s := source{text: text, newline: "\n", lines: []int{0}}
	firstLine, _, _ := strings.Cut(text, "\n")
	if strings.HasSuffix(firstLine, "\r") {
		s.newline = "\r\n"
	}
	if !strings.HasSuffix(text, "\n") {
		s.text += s.newline
	}
	for i, r := range s.text {
		if strings.ContainsRune(lineBreaks, r) && !strings.HasPrefix(s.text[i:], "\r\n") {
			s.lines = append(s.lines, i+utf8.RuneLen(r))
		}
	}
	return s
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// start returns where a node starts, with its anchor and its tag.
func (s source) start(node *yaml.Node) int {
	if s.offsets != nil {
		return s.offsets[node]
	}
	offset := s.lines[min(node.Line, len(s.lines))-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[offset:])
		offset += size
	}
	return offset
}

// afterProperties returns where the anchor and the tag of a node end.
func (s source) afterProperties(node *yaml.Node) int {
	offset := s.start(node)
	for _, isThere := range []bool{node.Anchor != "", node.Style&yaml.TaggedStyle != 0} {
		if isThere {
			offset = s.skipBlank(offset)
			offset += strings.IndexAny(s.text[offset:], whitespace+",[]{}")
		}
	}
	return offset
}

func (s source) entries(node *yaml.Node) []entry {
	var entries []entry
	if node.Kind == yaml.MappingNode {
		for i := 0; i < len(node.Content); i += 2 {
			key, value := node.Content[i], node.Content[i+1]
			entries = append(entries, entry{start: s.start(key), end: s.end(value), key: key, value: value})
		}
		return entries
	}
	previous := s.afterProperties(node)
	for _, item := range node.Content {
		e := entry{start: s.skipBlank(previous), end: s.end(item), value: item}
		if isFlow(node) {
			e.start = s.start(item)
		}
		entries = append(entries, e)
		previous = e.end
	}
	return entries
}

func (s source) end(node *yaml.Node) int {
	if node.Kind == yaml.AliasNode {
		return s.start(node) + len("*") + len(node.Value)
	}
	if len(node.Content) > 0 {
		offset := s.end(node.Content[len(node.Content)-1])
		if isFlow(node) {
			return s.afterBracket(offset)
		}
		return offset
	}
	offset := s.afterProperties(node)
	switch {
	case isFlow(node):
		return s.afterBracket(s.skipBlank(offset) + 1)
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return s.afterQuoted(s.skipBlank(offset))
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return s.afterBlockScalar(s.skipBlank(offset), node.Value)
	case node.Value == "":
		return offset
	}
	return s.afterWords(s.skipBlank(offset), node.Value)
}

func (s source) afterBracket(offset int) int {
	offset = s.skipBlank(s.skipAny(s.skipBlank(offset), ","))
	return min(offset+1, len(s.text))
}

func (s source) afterQuoted(offset int) int {
	quote := s.text[offset]
	for offset++; offset < len(s.text); offset++ {
		rest := s.text[offset:]
		switch {
		case quote == '"' && rest[0] == '\\', quote == '\'' && strings.HasPrefix(rest, "''"):
			offset++
		case rest[0] == quote:
			return offset + 1
		}
	}
	return len(s.text)
}

// afterWords passes a scalar without quotes, whose value differs from its text only in white space.
func (s source) afterWords(offset int, value string) int {
	const blank = whitespace + lineBreaks
	for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(blank, r) }) {
		offset = min(s.skipAny(offset, blank)+len(word), len(s.text))
	}
	return offset
}

// afterBlockScalar also passes the empty lines that belong to the value.
func (s source) afterBlockScalar(header int, value string) int {
	offset := s.lineEnd(s.afterWords(s.lineEnd(header), value))
	words := strings.TrimRight(value, whitespace)
	emptyLines := strings.Count(value[len(words):], "\n")
	if words != "" {
		emptyLines--
	}
	for range emptyLines {
		offset = s.lineEnd(s.nextLine(offset))
	}
	return offset
}

func (s source) skipAny(offset int, characters string) int {
	return len(s.text) - len(strings.TrimLeft(s.text[offset:], characters))
}

// skipBlank skips white space and comments.
func (s source) skipBlank(offset int) int {
	offset = s.skipAny(offset, whitespace)
	for strings.HasPrefix(s.text[offset:], "#") {
		offset = s.skipAny(s.lineEnd(offset), whitespace)
	}
	return offset
}

func (s source) lineStart(offset int) int { return strings.LastIndexByte(s.text[:offset], '\n') + 1 }

// lineEnd returns where the line's break starts.
func (s source) lineEnd(offset int) int {
	return offset + max(strings.IndexAny(s.text[offset:], "\r\n"), 0)
}

func (s source) nextLine(offset int) int {
	return offset + strings.IndexByte(s.text[offset:], '\n') + 1
}

// margin returns what precedes the offset on its line.
func (s source) margin(offset int) string { return s.text[s.lineStart(offset):offset] }

// beginsLine does not use margin, since a whole JSON file may be one line.
func (s source) beginsLine(offset int) bool {
	before := strings.TrimRight(s.text[:offset], " \t")
	return before == "" || strings.HasSuffix(before, "\n")
}

// afterOwnComments returns the end of an entry's last line, or of the comments below it that are indented as a part of it.
func (s source) afterOwnComments(e entry) int {
	offset := s.lineEnd(e.end)
	for {
		next := s.skipAny(offset, whitespace)
		if !strings.HasPrefix(s.text[next:], "#") || len(s.margin(next)) <= len(s.margin(e.start)) {
			return offset
		}
		offset = s.lineEnd(next)
	}
}

// beforeOwnComments returns the start of an entry's line, or of the comments right above it.
func (s source) beforeOwnComments(e entry) int {
	offset := s.lineStart(e.start)
	for offset > 0 && strings.HasPrefix(strings.TrimSpace(s.margin(offset-1)), "#") {
		offset = s.lineStart(offset - 1)
	}
	return offset
}
