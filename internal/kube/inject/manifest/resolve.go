package manifest

import "go.yaml.in/yaml/v3"

// resolver turns nodes into values. It holds the value of each anchored node that it has seen.
// A node resolves to nil if it needs an anchor that is unfinished or gone, or merges what is no map.
type resolver map[*yaml.Node]*Value

func (r resolver) resolve(node *yaml.Node) *Value {
	var value *Value
	switch node.Kind {
	case yaml.AliasNode:
		return r[node.Alias]
	case yaml.MappingNode:
		value = r.resolveMap(node)
	case yaml.SequenceNode:
		value = r.resolveList(node)
	default:
		value = scalarOf(node)
	}
	if node.Anchor != "" {
		r[node] = value
	}
	return value
}

func (r resolver) resolveList(node *yaml.Node) *Value {
	list := List()
	for _, child := range node.Content {
		item := r.resolve(child)
		if item == nil {
			return nil
		}
		list.items = append(list.items, item)
	}
	return list
}

// resolveMap lets the last mention of a key win, also if that is a merge. The YAML
// standard says otherwise, but kubectl's reading is the one that reaches the cluster.
func (r resolver) resolveMap(node *yaml.Node) *Value {
	result := EmptyMap()
	places := make(map[string]int)
	for i := 0; i < len(node.Content); i += 2 {
		pairs := r.resolvePair(node.Content[i], node.Content[i+1])
		if pairs == nil {
			return nil
		}
		for j, key := range pairs.keys {
			place, isKnown := places[key]
			if isKnown {
				result.items[place] = pairs.items[j]
				continue
			}
			places[key] = len(result.keys)
			result.keys = append(result.keys, key)
			result.items = append(result.items, pairs.items[j])
		}
	}
	return result
}

// resolvePair returns the map that one entry of a mapping stands for.
func (r resolver) resolvePair(keyNode, valueNode *yaml.Node) *Value {
	key := r.resolve(keyNode)
	value := r.resolve(valueNode)
	switch {
	case key == nil, value == nil:
		return nil
	case !isMerge(keyNode):
		return Map(key.text, value)
	case value.IsMap():
		return value
	case !value.IsList():
		return nil
	}
	merged := EmptyMap()
	for _, source := range value.items {
		if !source.IsMap() {
			return nil
		}
		for i, key := range source.keys {
			if merged.Get(key) == nil {
				merged = merged.With(key, source.items[i])
			}
		}
	}
	return merged
}

func isMerge(key *yaml.Node) bool { return key.Kind == yaml.ScalarNode && key.ShortTag() == tagMerge }

// forget drops the anchors in a node whose text is removed.
func (r resolver) forget(node *yaml.Node) {
	delete(r, node)
	for _, child := range node.Content {
		r.forget(child)
	}
}

// fitsIn takes the value's size, with its aliases spelled out, from a budget.
func (v *Value) fitsIn(budget *int) bool {
	*budget--
	for _, item := range v.items {
		if !item.fitsIn(budget) {
			return false
		}
	}
	return *budget >= 0
}
