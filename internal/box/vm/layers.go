package vm

import (
	"fmt"
	"slices"

	"github.com/postern/postern/internal/record"
)

// Layers returns what `status` shows of the guest, around the layers of the file server's box.
func (m *Machine) Layers(ofBox []record.Layer) []record.Layer {
	kernel := m.host.kernel
	own := []record.Layer{
		{Name: "tier", Enforced: true, Detail: fmt.Sprintf("vm: a guest with %s of memory and %s", m.size.memory, processors(m.size.cpus))},
		m.acceleratorLayer(),
		{Name: "kernel", Enforced: true, Detail: kernel.Version + ", " + kernel.Digest, Items: []string{"from " + kernel.Source}},
		m.qemuLayer(),
	}
	ofBox = slices.Clone(ofBox)
	for i := range ofBox {
		ofBox[i].Detail = "the guest's box: " + ofBox[i].Detail
	}
	return slices.Concat(own, ofBox, m.client.Layers())
}

func processors(count int) string {
	if count == 1 {
		return "1 processor"
	}
	return fmt.Sprint(count, " processors")
}

func (m *Machine) acceleratorLayer() record.Layer {
	if m.host.options.Emulate {
		return record.Layer{Name: "accelerator", Detail: "emulation, by --vm-emulate: QEMU does not hold it to be a security boundary"}
	}
	return record.Layer{Name: "accelerator", Enforced: true, Detail: "KVM"}
}

// qemuLayer sums up layers that all hold, or QEMU would not have been started.
func (m *Machine) qemuLayer() record.Layer {
	layer := record.Layer{Name: "qemu", Enforced: true, Detail: m.host.qemu + ", in a box of its own with no network and none of your files"}
	for _, inner := range m.qemuLayers {
		layer.Items = append(layer.Items, inner.Name+": "+inner.Detail)
	}
	return layer
}
