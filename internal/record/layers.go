package record

import (
	"slices"
	"strings"
)

// EgressLayer is the name of the layer that says where source code could go.
const EgressLayer = "egress"

// That layer's detail starts in one of these two ways.
const (
	NoEgress   = "source code can go nowhere"
	SomeEgress = "source code could go to "
)

// Layers returns Enforcement for display. The first release did not update the
// egress layer when a rule was added, so such rules are named here if it lacks them.
func (r Run) Layers() []Layer {
	layers := slices.Clone(r.Enforcement)
	for i, layer := range layers {
		if layer.Name == EgressLayer {
			layers[i].Detail = withAmendments(layer.Detail, r.Amendments)
		}
	}
	return r.withRecorders(layers)
}

func withAmendments(detail string, amendments []Amendment) string {
	named := strings.FieldsFunc(detail, func(r rune) bool { return strings.ContainsRune(" ,;", r) })
	var missing []string
	for _, amendment := range amendments {
		if !slices.Contains(named, amendment.Allow) && !slices.Contains(missing, amendment.Allow) {
			missing = append(missing, amendment.Allow)
		}
	}
	if len(missing) == 0 {
		return detail
	}
	// They come first, since a report cuts a long line short.
	added := SomeEgress + "the added hosts " + strings.Join(missing, ", ")
	if rest, closed := strings.CutPrefix(detail, NoEgress); closed {
		return added + rest
	}
	return added + ", and to " + strings.TrimPrefix(detail, SomeEgress)
}
