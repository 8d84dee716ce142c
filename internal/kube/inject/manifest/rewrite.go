package manifest

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/sys/cure"
)

// Rewrite returns the document's text, changed so that it reads as want. Both values must be maps.
// It reads the new text back, and fails if that is not want.
func (d Document) Rewrite(want *Value) (string, error) {
	if d.Value.Equal(want) {
		return d.Text, nil
	}
	// A block of text reads best, but it would swallow an indented line that follows it.
	for _, quotesLines := range []bool{false, true} {
		r := rewriter{editor: newEditor(d.source, d.root, quotesLines), anchors: resolver{}}
		r.edit(d.root, want)
		text := r.result()
		if len(d.Text) < len(d.source.text) {
			text = text[:len(text)-len(d.source.newline)]
		}
		reread, err := parse(text, d.Line)
		if err == nil && reread.Value.Equal(want) {
			return text, nil
		}
	}
	return "", cure.With(errors.New("the document uses a form of YAML that Postern cannot edit in place"),
		"Pass it through `kubectl create --dry-run=client -o yaml -f FILE` first")
}

// rewriter compares nodes with the values that they should have, in the order of the text.
// An anchor comes before its aliases. So an alias is compared with the anchor's new
// value, and is spelled out only if it should not change along with it.
type rewriter struct {
	*editor
	anchors resolver
}

// step is what happens at one place of a map or a list.
type step struct {
	// old is nil for a new entry, and want is nil for one that goes.
	old  *entry
	key  string
	want *Value
	// stays is set for an entry that is left as it is.
	stays bool
}

func (s step) keepsEntry() bool { return s.old != nil && (s.stays || s.want != nil) }

// edit makes a node read as want. It changes nothing and returns false if the node must be replaced as a whole.
func (r rewriter) edit(node *yaml.Node, want *Value) bool {
	if r.anchors.resolve(node).Equal(want) {
		return true
	}
	var steps []step
	switch {
	case node.Kind == yaml.MappingNode && want.IsMap():
		steps = r.planMap(node, want)
	case node.Kind == yaml.SequenceNode && want.IsList():
		steps = r.planList(node, want)
	}
	if !slices.ContainsFunc(steps, step.keepsEntry) {
		return false
	}
	r.follow(steps, isFlow(node))
	if node.Anchor != "" {
		r.anchors[node] = want
	}
	return true
}

// planMap puts new keys last, where they override every merge. It has no plan if a merge brings an unwanted key.
func (r rewriter) planMap(node *yaml.Node, want *Value) []step {
	entries := r.entries(node)
	steps := make([]step, len(entries))
	// inForce is the entry that gives each key its value, and merged holds the values that merges give.
	inForce := make(map[string]int)
	merged := make(map[string]*Value)
	for i := range entries {
		e := &entries[i]
		steps[i] = step{old: e, stays: true}
		if !isMerge(e.key) {
			steps[i].key = r.anchors.resolve(e.key).Text()
			inForce[steps[i].key] = i
			continue
		}
		pairs := r.anchors.resolvePair(e.key, e.value)
		if pairs == nil || slices.ContainsFunc(pairs.keys, func(key string) bool { return want.Get(key) == nil }) {
			return nil
		}
		for j, key := range pairs.keys {
			inForce[key] = i
			merged[key] = pairs.items[j]
		}
	}
	var added []step
	for i, key := range want.keys {
		place, isThere := inForce[key]
		switch {
		case isThere && !isMerge(entries[place].key):
			steps[place] = step{old: &entries[place], key: key, want: want.items[i]}
		case !merged[key].Equal(want.items[i]):
			added = append(added, step{key: key, want: want.items[i]})
		}
	}
	for i, s := range steps {
		isAdded := slices.ContainsFunc(added, func(a step) bool { return a.key == s.key })
		if s.stays && !isMerge(s.old.key) {
			steps[i].stays = !isAdded && want.Get(s.key) != nil
		}
	}
	return append(steps, added...)
}

// planList pairs the items by their names. Those without one are paired by their places if the length stays, or else by their values.
func (r rewriter) planList(node *yaml.Node, want *Value) []step {
	entries := r.entries(node)
	rest := want.items
	var steps []step
	for i := range entries {
		have := r.anchors.resolve(entries[i].value)
		match := 0
		if have.Get("name").IsSet() || len(entries)-i != len(rest) {
			match = slices.IndexFunc(rest, func(item *Value) bool { return isSameItem(have, item) })
		}
		if match < 0 {
			steps = append(steps, step{old: &entries[i]})
			continue
		}
		for _, item := range rest[:match] {
			steps = append(steps, step{want: item})
		}
		steps = append(steps, step{old: &entries[i], want: rest[match]})
		rest = rest[match+1:]
	}
	for _, item := range rest {
		steps = append(steps, step{want: item})
	}
	return steps
}

func isSameItem(a, b *Value) bool {
	return a.Equal(b) || a.Get("name").IsSet() && a.Get("name").Equal(b.Get("name"))
}

// follow takes the steps. All that happens between two kept entries is one gap.
func (r rewriter) follow(steps []step, flow bool) {
	g := gap{flow: flow}
	for _, s := range steps {
		switch {
		case s.old == nil:
			g.added = append(g.added, s)
		case !s.keepsEntry():
			g.dropped = append(g.dropped, *s.old)
			r.anchors.forget(s.old.value)
		default:
			g.after = s.old
			r.fill(g)
			g = gap{flow: flow, before: s.old}
			if !s.stays && !r.edit(s.old.value, s.want) {
				r.anchors.forget(s.old.value)
				r.replace(s, flow)
			}
		}
	}
	r.fill(g)
}
