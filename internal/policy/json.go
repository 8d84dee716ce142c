package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseJSON gives valid JSON the same tree as YAML has. The YAML library cannot: it
// refuses `\/`, surrogate pairs and some layouts, and turns a U+0085 into a space.
func parseJSON(file string, text []byte) (*yaml.Node, error) {
	r := jsonReader{file: file, text: text, tokens: json.NewDecoder(bytes.NewReader(text)), line: 1}
	r.tokens.UseNumber() // a number stays as it was written
	return r.readValue()
}

type jsonReader struct {
	file   string
	text   []byte
	tokens *json.Decoder
	// The latest token ends at this offset, on this line.
	offset int64
	line   int
}

func (r *jsonReader) readValue() (*yaml.Node, error) {
	token, err := r.readToken()
	if err != nil {
		return nil, err
	}
	switch token {
	case json.Delim('{'):
		return r.readItems(yaml.MappingNode)
	case json.Delim('['):
		return r.readItems(yaml.SequenceNode)
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null", Line: r.line}, nil
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: fmt.Sprint(token), Line: r.line}, nil
}

// readItems reads the rest of an array or an object. In the tree, keys and values take turns.
func (r *jsonReader) readItems(kind yaml.Kind) (*yaml.Node, error) {
	node := &yaml.Node{Kind: kind, Line: r.line}
	for r.tokens.More() {
		item, err := r.readValue()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, item)
	}
	_, err := r.readToken() // the closing bracket
	return node, err
}

func (r *jsonReader) readToken() (json.Token, error) {
	token, err := r.tokens.Token()
	if err != nil {
		return nil, &FileError{r.file, r.line, "not valid JSON: " + err.Error()}
	}
	end := r.tokens.InputOffset()
	written := r.text[r.offset:end]
	r.offset = end
	r.line += bytes.Count(written, []byte("\n"))
	// The JSON library turns half a surrogate pair into U+FFFD, without a word.
	if text, isText := token.(string); isText && strings.Contains(text, "\ufffd") && !spellsReplacement(written) {
		return nil, &FileError{r.file, r.line, `a "\u" escape here is half of a surrogate pair; write the character itself`}
	}
	return token, nil
}

func spellsReplacement(written []byte) bool {
	return bytes.Contains(written, []byte("\ufffd")) || bytes.Contains(bytes.ToLower(written), []byte(`\ufffd`))
}
