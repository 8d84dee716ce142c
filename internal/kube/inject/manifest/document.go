package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxAliased is how many values a document's aliases may add to it.
const maxAliased = 1 << 20

// Document is a part of a file. The texts of all parts, one after the other, are the file.
type Document struct {
	Text string
	// Line is where the part starts in the file.
	Line int
	// Value is nil for a part without data, such as a separator.
	Value *Value

	source source
	root   *yaml.Node
}

// Read splits a file into its documents. The file is UTF-8, unless a byte order mark says UTF-16.
func Read(data []byte) ([]Document, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("the file is not text: %w", err)
	}
	var documents []Document
	line := 1
	for _, text := range split(string(data)) {
		document, err := parse(text, line)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
		line += strings.Count(text, "\n")
	}
	return documents, nil
}

// split cuts a stream of JSON objects between them, and YAML before and after each "---" line.
func split(text string) []string {
	objects := splitJSON(text)
	if objects != nil {
		return objects
	}
	var parts []string
	start, offset := 0, 0
	for line := range strings.Lines(text) {
		if isSeparator(line) {
			parts = append(parts, text[start:offset], line)
			start = offset + len(line)
		}
		offset += len(line)
	}
	return append(parts, text[start:])
}

func isSeparator(line string) bool {
	rest, hasDashes := strings.CutPrefix(line, "---")
	rest = strings.TrimSpace(rest)
	return hasDashes && (rest == "" || rest[0] == '#')
}

func parse(text string, line int) (Document, error) {
	d := Document{Text: text, Line: line}
	isOneLine := !strings.Contains(strings.TrimSpace(text), "\n")
	if strings.TrimSpace(text) == "" || isOneLine && isSeparator(text) {
		return d, nil
	}
	d.source = newSource(text)
	var err error
	if json.Valid([]byte(text)) {
		d.root, err = parseJSON(&d.source)
	} else {
		d.root, err = parseYAML(d.source.text, line)
	}
	if err != nil || d.root == nil {
		return d, err
	}
	d.Value = resolver{}.resolve(d.root)
	budget := len(text) + maxAliased
	switch {
	case d.Value == nil:
		return d, fmt.Errorf("the document at line %d has an anchor that contains itself, or a \"<<\" before something that is no map", line)
	case !d.Value.fitsIn(&budget):
		return d, fmt.Errorf("the aliases of the document at line %d stand for more than %d values", line, maxAliased)
	case !d.Value.IsSet():
		d.Value = nil
	}
	return d, nil
}

func parseYAML(text string, line int) (*yaml.Node, error) {
	root, err := decodeOne(text)
	if err != nil {
		// With the lines before it, the library's message has the line of the file.
		_, err = decodeOne(strings.Repeat("\n", line-1) + text)
		return nil, fmt.Errorf("not valid YAML or JSON: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return root, nil
}

func decodeOne(text string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader([]byte(text)))
	var first, second yaml.Node
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	err = decoder.Decode(&second)
	if errors.Is(err, io.EOF) {
		return first.Content[0], nil
	}
	if err == nil {
		err = fmt.Errorf("line %d: kubectl needs a \"---\" on a line of its own between two documents", second.Line)
	}
	return nil, err
}

// MustParse returns the value of a constant, which is one valid document.
func MustParse(text string) *Value {
	document, err := parse(text, 1)
	if err != nil {
		panic(err)
	}
	return document.Value
}
