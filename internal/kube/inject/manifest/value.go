// Package manifest reads YAML and JSON as kubectl does, and changes them in place.
//
// A caller derives a new Value from a document's, and Document.Rewrite edits only the text in
// which the two differ. Comments, order, quoting and anchors stay as they were.
package manifest

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// The tags of YAML's types.
const (
	tagText   = "!!str"
	tagBool   = "!!bool"
	tagNull   = "!!null"
	tagNumber = "!!int"
	tagList   = "!!seq"
	tagMap    = "!!map"
	tagMerge  = "!!merge"
	tagBinary = "!!binary"
)

// Value is data with its aliases and merge keys resolved. It never changes.
// Nil is an absent value, on which every method works.
type Value struct {
	tag  string
	text string
	// A map has a key for each item.
	keys  []string
	items []*Value
}

// Text returns a string.
func Text(text string) *Value { return &Value{tag: tagText, text: text} }

// Bool returns true or false.
func Bool(truth bool) *Value { return &Value{tag: tagBool, text: strconv.FormatBool(truth)} }

// Number returns an integer.
func Number(number int) *Value { return &Value{tag: tagNumber, text: strconv.Itoa(number)} }

// List returns a list of the items.
func List(items ...*Value) *Value { return &Value{tag: tagList, items: items} }

// Texts returns a list of strings.
func Texts(texts ...string) *Value {
	var items []*Value
	for _, text := range texts {
		items = append(items, Text(text))
	}
	return List(items...)
}

// Map returns a map with one key. With adds more.
func Map(key string, value *Value) *Value { return EmptyMap().With(key, value) }

// EmptyMap returns a map without keys.
func EmptyMap() *Value { return &Value{tag: tagMap} }

// IsSet reports whether the value is neither absent nor null.
func (v *Value) IsSet() bool { return v != nil && v.tag != tagNull }

// IsMap reports whether the value is a map.
func (v *Value) IsMap() bool { return v != nil && v.tag == tagMap }

// IsList reports whether the value is a list.
func (v *Value) IsList() bool { return v != nil && v.tag == tagList }

// IsOn reports whether the value is set to anything but false.
func (v *Value) IsOn() bool { return v.IsSet() && !v.Equal(Bool(false)) }

// Text returns a scalar's text, and "" for any other value.
func (v *Value) Text() string {
	if !v.IsSet() {
		return ""
	}
	return v.text
}

// Keys returns a map's keys, in the order in which they were written.
func (v *Value) Keys() []string {
	if v == nil {
		return nil
	}
	return slices.Clone(v.keys)
}

// Items returns a list's items, and nothing for any other value.
func (v *Value) Items() []*Value {
	if !v.IsList() {
		return nil
	}
	return slices.Clone(v.items)
}

// Get follows the keys through nested maps.
func (v *Value) Get(keys ...string) *Value {
	for _, key := range keys {
		if v == nil {
			return nil
		}
		i := slices.Index(v.keys, key)
		if i < 0 {
			return nil
		}
		v = v.items[i]
	}
	return v
}

// With returns a copy of a map in which key has the value. A nil value removes the key.
func (v *Value) With(key string, value *Value) *Value {
	changed := EmptyMap()
	if v.IsMap() {
		changed.keys = slices.Clone(v.keys)
		changed.items = slices.Clone(v.items)
	}
	i := slices.Index(changed.keys, key)
	switch {
	case i >= 0 && value == nil:
		changed.keys = slices.Delete(changed.keys, i, i+1)
		changed.items = slices.Delete(changed.items, i, i+1)
	case i >= 0:
		changed.items[i] = value
	case value != nil:
		changed.keys = append(changed.keys, key)
		changed.items = append(changed.items, value)
	}
	return changed
}

// WithPath is With for a key in nested maps, which it makes if they are absent.
func (v *Value) WithPath(keys []string, value *Value) *Value {
	if len(keys) == 0 {
		return value
	}
	return v.With(keys[0], v.Get(keys[0]).WithPath(keys[1:], value))
}

// Equal reports whether two values are the same data. The order of keys does not count.
func (v *Value) Equal(other *Value) bool {
	switch {
	case v == other:
		return true
	case v == nil, other == nil, v.tag != other.tag, v.text != other.text, len(v.items) != len(other.items):
		return false
	case slices.Equal(v.keys, other.keys):
		return slices.EqualFunc(v.items, other.items, (*Value).Equal)
	}
	for i, key := range v.keys {
		if !v.items[i].Equal(other.Get(key)) {
			return false
		}
	}
	return true
}

// scalarOf reads a scalar by the rules of YAML 1.1, in which "yes" and "on" are true.
func scalarOf(node *yaml.Node) *Value {
	tag := node.ShortTag()
	if tag == tagBool || node.Style == 0 {
		truth, isBool := parseBool(node.Value)
		if isBool {
			return Bool(truth)
		}
	}
	var decoded string
	switch {
	case tag == tagNull:
		return &Value{tag: tagNull, text: "null"}
	case tag == tagBinary && node.Decode(&decoded) == nil:
		return Text(decoded)
	}
	return &Value{tag: tag, text: node.Value}
}

func parseBool(text string) (truth, isBool bool) {
	switch text {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE":
		return true, true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE":
		return false, true
	}
	return false, false
}
