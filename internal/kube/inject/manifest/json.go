package manifest

import (
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// splitJSON returns nil unless the text is JSON objects, one after the other.
func splitJSON(text string) []string {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil
	}
	var parts []string
	decoder := json.NewDecoder(strings.NewReader(text))
	for start := 0; start < len(text); {
		var object json.RawMessage
		if decoder.Decode(&object) != nil {
			return nil
		}
		end := len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], whitespace))
		parts = append(parts, text[start:end])
		start = end
	}
	return parts
}

// jsonParser gives JSON the tree that YAML has. The YAML library refuses some JSON, such as `\/`.
type jsonParser struct {
	source *source
	tokens *json.Decoder
}

func parseJSON(s *source) (*yaml.Node, error) {
	s.offsets = make(map[*yaml.Node]int)
	p := jsonParser{source: s, tokens: json.NewDecoder(strings.NewReader(s.text))}
	p.tokens.UseNumber()
	return p.parseValue()
}

func (p jsonParser) parseValue() (*yaml.Node, error) {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	p.source.offsets[node] = p.source.skipAny(int(p.tokens.InputOffset()), whitespace+",:")
	token, err := p.tokens.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Delim:
		return node, p.parseItems(node, token)
	case string:
		node.Style = yaml.DoubleQuotedStyle
		node.Value = token
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, nil
}

func (p jsonParser) parseItems(node *yaml.Node, opening json.Delim) error {
	node.Style = yaml.FlowStyle
	node.Kind = yaml.SequenceNode
	if opening == '{' {
		node.Kind = yaml.MappingNode
	}
	for p.tokens.More() {
		item, err := p.parseValue()
		if err != nil {
			return err
		}
		node.Content = append(node.Content, item)
	}
	_, err := p.tokens.Token() // the closing bracket
	return err
}
