package manifest

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestRewrite(t *testing.T) {
	for _, c := range []struct{ name, text, value, want string }{
		{"a new key", "a:  'x' # c\n\n# end\n", "{a: x, b: 'no'}", "a:  'x' # c\nb: \"no\"\n\n# end\n"},
		{"no last line break", "a: 1", "{a: 1, b: 2}", "a: 1\nb: 2"},
		{"Windows", "a: 1\r\n", "{a: 1, b: {c: 2}}", "a: 1\r\nb:\r\n  c: 2\r\n"},
		{"comments keep their items", "a:\n# of x\n- x\n  # more\n# end\n", "{a: [w, x, z]}", "a:\n- w\n# of x\n- x\n  # more\n- z\n# end\n"},
		{"deep lists", "a:\n  - x\n", "{a: [x], b: [{c: 1}]}", "a:\n  - x\nb:\n  - c: 1\n"},
		{"a script", "a: |+\n  # x\n\n\n", `{a: "# x\n\n\n", b: 1}`, "a: |+\n  # x\n\n\nb: 1\n"},
		{"an empty list", "a: [] # none\nb: 1\n", "{a: [{c: 1}], b: 1}", "a: # none\n- c: 1\nb: 1\n"},
		{"a removed item", "a:\n- x\n# kept\n- w\n- z\n", "{a: [x, z]}", "a:\n- x\n# kept\n- z\n"},
		{"a removed first key", "a:\n- b: 1\n  c: 2\n", "{a: [{c: 2}]}", "a:\n- c: 2\n"},
		{"brackets", "a: {b: [é, 'é]', ], }\n", "{a: {b: [w, é, 'é]', z], c: 1}}", "a: {b: [\"w\", é, 'é]', \"z\", ], \"c\": 1, }\n"},
		{"JSON", "{\n\t\"a\": 1.50\n}\n", "{a: 1.50, b: [x]}", "{\n\t\"a\": 1.50,\n\t\"b\": [\n\t\t\"x\"\n\t]\n}\n"},
		{"an alias that changes too", "a: &x\n- 1\nb: *x\n", "{a: [1, 2], b: [1, 2]}", "a: &x\n- 1\n- 2\nb: *x\n"},
		{"an alias that must not", "a: &x\n- 1\nb: *x\n", "{a: [1, 2], b: [1]}", "a: &x\n- 1\n- 2\nb: [1]\n"},
		{"an anchor that must not", "a: &x [1]\nb: *x\n", "{a: [1], b: [1, 2]}", "a: &x [1]\nb: [1, 2]\n"},
		{"a merged key", "a: &x {k: 1}\nb:\n  <<: *x\n", "{a: {k: 1}, b: {k: 2}}", "a: &x {k: 1}\nb:\n  <<: *x\n  k: 2\n"},
		{"a merge that would bring a new key", "a: &x\n  k: 1\nb:\n  <<: *x\n", "{a: {k: 1, l: 2}, b: {k: 1}}", "a: &x\n  k: 1\n  l: 2\nb:\n  k: 1\n"},
		{"a repeated key", "a: [1]\na: [2]\n", "{a: [2, 3]}", "a: [1]\na: [2, 3]\n"},
	} {
		got, err := readOne(t, c.text).Rewrite(MustParse(c.value))
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestRewriteRefusesWhatItWouldBreak(t *testing.T) {
	_, err := readOne(t, "? a\n: 1\n").Rewrite(MustParse("{a: 1, b: 2}"))
	if err == nil || !strings.Contains(err.Error(), "cannot edit in place") {
		t.Errorf("got %v", err)
	}
}

// Any change to any document gives text that the YAML library reads as the changed value.
func TestRewriteRandomDocuments(t *testing.T) {
	for seed := range uint64(1000) {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		document := readOne(t, g.document(t))
		want := g.change(document.Value).With("first", document.Value.Get("first"))
		text, err := document.Rewrite(want)
		if err != nil {
			t.Fatalf("seed %d: %v\n%s\nwant %s", seed, err, document.Text, printFlow(want))
		}
		var got, wanted any
		if yaml.Unmarshal([]byte(text), &got) != nil || yaml.Unmarshal([]byte(printFlow(want)), &wanted) != nil || !reflect.DeepEqual(got, wanted) {
			t.Fatalf("seed %d: from\n%s\ngot\n%s\nwant %s", seed, document.Text, text, printFlow(want))
		}
	}
}

// generator makes documents in every style, with aliases, merges and comments.
type generator struct {
	*rand.Rand
	anchored []*yaml.Node
	keys     int
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) text() string {
	return pick(g, "word", "two words", "", "é😀", "it's", `"q" \`, "a: b", "# c", "x]},", "- d", "l1\n# l2\n", "l1\n\nl2", "end\n\n", " pad ", "0644", "null")
}

func (g *generator) key() string {
	g.keys++
	return fmt.Sprint("k", g.keys)
}

func (g *generator) document(t *testing.T) string {
	t.Helper()
	root := g.mapping(3)
	root.Content = slices.Insert(root.Content, 0, layout{}.nodeOf(Text("first")), layout{}.nodeOf(Number(1)))
	var encoded strings.Builder
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(pick(g, 2, 3, 4))
	if g.IntN(2) == 0 {
		encoder.CompactSeqIndent()
	}
	if err := encoder.Encode(root); err != nil {
		t.Fatal(err)
	}
	text := encoded.String()
	value := readOne(t, text).Value
	for range 6 {
		at := g.IntN(len(text))
		at += strings.IndexAny(text[at:], ",\n")
		margin := strings.Repeat(" ", g.IntN(9))
		commented := text[:at] + pick(g, " # it's [", "\n", "\n"+margin+"# c: |", "\n"+margin) + text[at:]
		d, err := parse(commented, 1)
		if err == nil && d.Value.Equal(value) {
			text = commented
		}
	}
	return strings.ReplaceAll(text, "\n", pick(g, "\n", "\n", "\r\n"))
}

func (g *generator) mapping(depth int) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode, Style: pick(g, 0, 0, 0, yaml.FlowStyle)}
	if len(g.anchored) > 0 && g.IntN(3) == 0 {
		source := pick(g, g.anchored...)
		if source.Kind == yaml.MappingNode {
			node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "<<"}, aliasOf(source))
		}
	}
	for range g.IntN(4) {
		node.Content = append(node.Content, layout{}.nodeOf(Text(g.key())), g.node(depth-1))
	}
	return node
}

func (g *generator) node(depth int) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: tagText, Value: g.text(), Style: pick(g, 0, 0, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle, yaml.LiteralStyle)}
	switch choice := g.IntN(8); {
	case choice == 0 && len(g.anchored) > 0:
		return aliasOf(pick(g, g.anchored...))
	case choice == 1:
		node = &yaml.Node{Kind: yaml.ScalarNode, Value: pick(g, "", "~", "12", "true")}
	case choice < 4 && depth > 0:
		node = g.mapping(depth)
	case choice < 7 && depth > 0:
		node = &yaml.Node{Kind: yaml.SequenceNode, Style: pick(g, 0, 0, yaml.FlowStyle)}
		for range g.IntN(4) {
			node.Content = append(node.Content, g.node(depth-1))
		}
	}
	if g.IntN(4) == 0 {
		node.Anchor = g.key()
		g.anchored = append(g.anchored, node)
	}
	return node
}

func aliasOf(node *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.AliasNode, Alias: node, Value: node.Anchor}
}

func (g *generator) value() *Value {
	return pick(g, Text(g.text()), Texts(g.text(), g.text()), Map(g.key(), Text(g.text())), List(Map(g.key(), Texts(g.text()))), EmptyMap())
}

// change adds, removes and replaces values at random places.
func (g *generator) change(v *Value) *Value {
	switch {
	case v.IsMap():
		for _, key := range v.Keys() {
			v = v.With(key, pick(g, v.Get(key), g.change(v.Get(key)), g.change(v.Get(key)), g.change(v.Get(key)), g.value(), nil))
		}
		return v.With(g.key(), pick(g, g.value(), nil))
	case v.IsList():
		var items []*Value
		for _, item := range v.items {
			items = append(items, pick(g, []*Value{item}, []*Value{g.change(item)}, []*Value{g.value(), item}, []*Value{item, g.value()}, nil)...)
		}
		return List(items...)
	}
	return pick(g, v, v, g.value())
}
