package manifest

import (
	"bytes"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
)

// shortList is the length of the longest list of scalars that is printed on one line.
const shortList = 60

// YAML returns the value as a document.
func (v *Value) YAML() string { return layout{}.print(v) + "\n" }

// layout says how to print YAML.
type layout struct {
	indentsLists bool
	// quotesLines puts a text of several lines in quotes, and not in a block.
	quotesLines bool
}

// print leaves out the last line break.
func (l layout) print(v *Value) string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if !l.indentsLists {
		encoder.CompactSeqIndent()
	}
	_ = encoder.Encode(l.nodeOf(v)) // A builder takes every write, and Rewrite reads the result back.
	return strings.TrimSuffix(text.String(), "\n")
}

func (l layout) nodeOf(v *Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: v.tag, Value: v.text}
	switch v.tag {
	case tagMap:
		node.Kind = yaml.MappingNode
		for i, key := range v.keys {
			node.Content = append(node.Content, l.nodeOf(Text(key)), l.nodeOf(v.items[i]))
		}
	case tagList:
		node.Kind = yaml.SequenceNode
		for _, item := range v.items {
			node.Content = append(node.Content, l.nodeOf(item))
		}
		if isShort(v) {
			node.Style = yaml.FlowStyle
		}
	case tagText:
		if needsQuotes(v.text) || l.quotesLines && strings.Contains(v.text, "\n") {
			node.Style = yaml.DoubleQuotedStyle
		}
	}
	return node
}

func isShort(list *Value) bool {
	length := 0
	for _, item := range list.items {
		if item.IsMap() || item.IsList() {
			return false
		}
		length += len(item.text) + len(", ")
	}
	return length <= shortList
}

// needsQuotes finds the strings that the library would print as YAML 1.1's
// booleans, or as blocks whose meaning depends on the lines around them.
func needsQuotes(text string) bool {
	_, isBool := parseBool(text)
	return isBool || text == "<<" || strings.TrimSuffix(text, "\n") != strings.TrimSpace(text) || text == "\n" ||
		strings.ContainsAny(text, strings.ReplaceAll(lineBreaks, "\n", ""))
}

// printFlow returns one line, which is JSON as well as YAML if the value came from JSON.
func printFlow(v *Value) string {
	var items []string
	for i, item := range v.items {
		text := printFlow(item)
		if v.IsMap() {
			text = quote(v.keys[i]) + ": " + text
		}
		items = append(items, text)
	}
	switch v.tag {
	case tagMap:
		return "{" + strings.Join(items, ", ") + "}"
	case tagList:
		return "[" + strings.Join(items, ", ") + "]"
	case tagText:
		return quote(v.text)
	}
	return v.text
}

// printIndented is printFlow with a line for each item.
func printIndented(v *Value, step string) string {
	line := printFlow(v)
	var indented bytes.Buffer
	if json.Indent(&indented, []byte(line), "", step) != nil {
		return line // It has a number that only YAML knows, such as 0644.
	}
	return indented.String()
}

func quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Every string can be encoded.
	// YAML would take this character for a line break.
	return strings.ReplaceAll(strings.TrimSuffix(quoted.String(), "\n"), "\u0085", `\u0085`)
}

// indentsLists reports whether the first list under a key has its dashes to the right of that key.
func (s source) indentsLists(node *yaml.Node) (indents, found bool) {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 && child.Kind == yaml.SequenceNode && !isFlow(child) {
			dash := s.skipBlank(s.afterProperties(child))
			return len(s.margin(dash)) >= node.Content[i-1].Column, true
		}
		indents, found = s.indentsLists(child)
		if found {
			return indents, true
		}
	}
	return false, false
}
