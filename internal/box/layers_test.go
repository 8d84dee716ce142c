package box

import (
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/gateway/netns"
)

// soundBox returns a box, and what its init would see if every layer stood.
func soundBox(t *testing.T) (*Box, boxinit.Observation) {
	namespaces, err := boxinit.Namespaces()
	if err != nil {
		t.Fatal(err)
	}
	for kind := range namespaces {
		namespaces[kind] = kind + ":[1]"
	}
	b := &Box{Network: &netns.Client{Rules: 9}, layout: &layout.Layout{
		Mounts: []layout.Mount{{Kind: layout.System, Path: "/usr"}, {Kind: layout.Writable, Path: "/project"}},
		Guards: []layout.Guard{{Kind: layout.Hide, Path: "/project/\xff.env"}, {Kind: layout.Pin, Path: "/project/.git"}},
	}}
	return b, boxinit.Observation{
		Namespaces: namespaces,
		OwnSession: true,
		Links:      []string{"lo"},
		Status:     map[string]string{"CapEff": "00", "CapPrm": "00", "CapInh": "00", "CapAmb": "00", "NoNewPrivs": "1", "Seccomp": "2"},
		Refused:    map[string]bool{"vsock": true},
		Mounts:     []boxinit.Mount{{Path: "/"}, {Path: "/usr"}, {Path: "/project", Writable: true}, {Path: "/project/\ufffd.env"}},
	}
}

func TestSoundBoxHasEveryLayer(t *testing.T) {
	b, o := soundBox(t)
	layers, err := b.Layers(o)
	if err != nil {
		t.Fatal(err)
	}
	if got := layers[len(layers)-1].Detail; got != "2 read-only, 1 writable, 1 hidden" {
		t.Errorf("got %q", got)
	}
}

func TestEachMissingLayerStopsTheStart(t *testing.T) {
	host, _ := boxinit.Namespaces()
	for want, spoil := range map[string]func(*Box, *boxinit.Observation){
		"shared with the host: net":     func(_ *Box, o *boxinit.Observation) { o.Namespaces["net"] = host["net"] },
		"shared with the host: pid":     func(_ *Box, o *boxinit.Observation) { delete(o.Namespaces, "pid") },
		"shared with the host: session": func(_ *Box, o *boxinit.Observation) { o.OwnSession = false },
		"links: lo, eth0":               func(_ *Box, o *boxinit.Observation) { o.Links = append(o.Links, "eth0") },
		"rules: 0":                      func(b *Box, _ *boxinit.Observation) { b.Network.Rules = 0 },
		"CapAmb is 10":                  func(_ *Box, o *boxinit.Observation) { o.Status["CapAmb"] = "10" },
		"CapEff is ":                    func(_ *Box, o *boxinit.Observation) { delete(o.Status, "CapEff") },
		"no_new_privs is not set":       func(_ *Box, o *boxinit.Observation) { o.Status["NoNewPrivs"] = "0" },
		"seccomp: no filter":            func(_ *Box, o *boxinit.Observation) { o.Status["Seccomp"] = "0" },
		"does not refuse vsock":         func(_ *Box, o *boxinit.Observation) { o.Refused["vsock"] = false },
		"not read-only: /usr":           func(_ *Box, o *boxinit.Observation) { o.Mounts[1].Writable = true },
		"not read-only: /project/":      func(_ *Box, o *boxinit.Observation) { o.Mounts = slices.Delete(o.Mounts, 3, 4) },
	} {
		b, o := soundBox(t)
		spoil(b, &o)
		if _, err := b.Layers(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
