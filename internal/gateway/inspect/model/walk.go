package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxDepth = 64
	maxKeys  = 4096
)

// member is one value in a request. Arrays add nothing to its path, and the
// keys are in lower case without underscores, as the most lenient server reads them.
type member struct {
	path []string
	// text is the value if it is a string, and "true" if it is that.
	text string
}

// endsIn reports whether the path ends in these keys.
func (m member) endsIn(keys ...string) bool {
	return len(m.path) >= len(keys) && slices.Equal(m.path[len(m.path)-len(keys):], keys)
}

// walker visits every value but null, false and empty arrays, without building a tree.
type walker struct {
	decoder *json.Decoder
	// opaque keys hold the client's own data, such as a tool's schema.
	opaque []string
	visit  func(member)
}

// walk fails for a body that two JSON readers could read differently.
func walk(body []byte, opaque []string, visit func(member)) error {
	if !utf8.Valid(body) || !json.Valid(body) || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return errors.New("the body is not one JSON object in UTF-8")
	}
	w := walker{decoder: json.NewDecoder(bytes.NewReader(body)), opaque: opaque, visit: visit}
	w.decoder.UseNumber()
	return w.value(nil, 0)
}

func (w *walker) value(path []string, depth int) error {
	if depth > maxDepth {
		return errors.New("the body is nested too deeply")
	}
	token, err := w.decoder.Token()
	if err != nil {
		return err
	}
	switch token {
	case json.Delim('{'):
		w.visit(member{path: path})
		err = w.members(path, depth)
	case json.Delim('['):
		for err == nil && w.decoder.More() {
			err = w.value(path, depth+1)
		}
	case nil, false:
		return nil
	case true:
		w.visit(member{path: path, text: "true"})
		return nil
	default:
		text, _ := token.(string)
		w.visit(member{path: path, text: text})
		return nil
	}
	if err == nil {
		_, err = w.decoder.Token()
	}
	return err
}

func (w *walker) members(path []string, depth int) error {
	seen := make(map[string]bool)
	for w.decoder.More() {
		token, err := w.decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
			return errors.New("a key in the body is not ASCII")
		}
		key = strings.ToLower(strings.ReplaceAll(key, "_", ""))
		if seen[key] || len(seen) == maxKeys {
			return errors.New("a key in the body is repeated, or there are too many")
		}
		seen[key] = true
		if slices.Contains(w.opaque, key) {
			err = w.decoder.Decode(new(skipped))
		} else {
			err = w.value(append(path, key), depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }
