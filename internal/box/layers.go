package box

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
)

// Layers judges an observation. The error names the first layer that is missing.
func (b *Box) Layers(o boxinit.Observation) ([]record.Layer, error) {
	outside, err := boxinit.Namespaces()
	if err != nil {
		return nil, err
	}
	families := "IPv4 and IPv6"
	if len(b.Network.Proxy) == 1 {
		families = "IPv4; this kernel has no IPv6"
	}
	layers := []record.Layer{
		namespaceLayer(o, outside),
		linkLayer(o),
		{
			Name: "rules", Enforced: b.Network.Rules > 0,
			Detail: fmt.Sprintf("%d nftables rules read back; a probe reached the proxy (%s)", b.Network.Rules, families),
		},
		capabilityLayer(o),
		seccompLayer(o),
		mountLayer(o, b.layout),
	}
	for _, layer := range layers {
		if !layer.Enforced {
			return layers, cure.With(fmt.Errorf("the box lacks a layer, so the task was not started: %s: %s", layer.Name, layer.Detail),
				"`postern doctor` checks this host and its bwrap")
		}
	}
	return layers, nil
}

func namespaceLayer(o boxinit.Observation, outside map[string]string) record.Layer {
	own := map[string]bool{"session": o.OwnSession}
	for kind, link := range outside {
		own[kind] = o.Namespaces[kind] != "" && o.Namespaces[kind] != link
	}
	return allTrue("namespaces", own, "own ", "shared with the host: ")
}

func linkLayer(o boxinit.Observation) record.Layer {
	stub := "this kernel has no veth, so a browser takes the box to be offline"
	if len(o.Stubs) > 0 {
		stub = strings.Join(o.Stubs, " and ") + " lead only to each other"
	}
	if len(o.Stubs) > 2 {
		stub = "the pairs " + strings.Join(o.Stubs, ", ") + " have both ends here, and the first carries the guest's frames"
	}
	detail := fmt.Sprintf("%s (%s); %s", strings.Join(o.Links, ", "), strings.Join(o.Addresses, ", "), stub)
	return record.Layer{Name: "links", Enforced: o.IsClosed(), Detail: detail}
}

func seccompLayer(o boxinit.Observation) record.Layer {
	layer := allTrue("seccomp", o.Refused, "refuses ", "does not refuse ")
	if o.Status["Seccomp"] != "2" {
		return record.Layer{Name: layer.Name, Detail: "no filter"}
	}
	return layer
}

func allTrue(name string, checks map[string]bool, good, bad string) record.Layer {
	all := slices.Sorted(maps.Keys(checks))
	failed := slices.DeleteFunc(slices.Clone(all), func(check string) bool { return checks[check] })
	if len(failed) > 0 {
		return record.Layer{Name: name, Detail: bad + strings.Join(failed, ", ")}
	}
	return record.Layer{Name: name, Enforced: true, Detail: good + strings.Join(all, ", ")}
}

func capabilityLayer(o boxinit.Observation) record.Layer {
	const name = "capabilities"
	for _, set := range []string{"CapEff", "CapPrm", "CapInh", "CapAmb"} {
		if value := o.Status[set]; value == "" || strings.Trim(value, "0") != "" {
			return record.Layer{Name: name, Detail: set + " is " + value}
		}
	}
	if o.Status["NoNewPrivs"] != "1" {
		return record.Layer{Name: name, Detail: "no_new_privs is not set"}
	}
	return record.Layer{Name: name, Enforced: true, Detail: "none, and none to gain (no_new_privs)"}
}

// mountLayer holds if init saw a read-only mount wherever the layout has one.
func mountLayer(o boxinit.Observation, l *layout.Layout) record.Layer {
	layer := record.Layer{Name: "mounts"}
	hidden := make(map[string]bool)
	for _, g := range l.Guards {
		hidden[asReported(g.Path)] = g.Kind == layout.Hide
	}
	unseen := readOnlyPaths(l)
	counts := make(map[string]int)
	for _, m := range o.Mounts {
		access := "writable"
		if !m.Writable {
			access = "read-only"
			delete(unseen, m.Path)
		}
		if hidden[m.Path] {
			access = "hidden"
		}
		counts[access]++
		layer.Items = append(layer.Items, fmt.Sprintf("%-9s  %s (%s)", access, m.Path, m.Type))
	}
	if len(unseen) > 0 {
		layer.Detail = "not read-only: " + strings.Join(slices.Sorted(maps.Keys(unseen)), ", ")
		return layer
	}
	layer.Enforced = true
	layer.Detail = fmt.Sprintf("%d read-only, %d writable, %d hidden", counts["read-only"], counts["writable"], counts["hidden"])
	return layer
}

func readOnlyPaths(l *layout.Layout) map[string]bool {
	paths := map[string]bool{"/": true}
	for _, m := range l.Mounts {
		if m.Kind == layout.System || m.Kind == layout.ReadOnly || m.Kind == layout.Passage || m.Kind == layout.Device {
			paths[asReported(m.Path)] = true
		}
	}
	for _, g := range l.Guards {
		if g.Kind != layout.Pin {
			paths[asReported(g.Path)] = true
		}
	}
	return paths
}

// asReported spells a path as init's report does. That is JSON, which replaces bytes that are not UTF-8.
func asReported(path string) string { return string([]rune(path)) }
