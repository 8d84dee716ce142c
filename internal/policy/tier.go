package policy

import (
	"cmp"
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/sys/cure"
)

// Tier says whose kernel a task of `postern run` has.
type Tier string

// The values of tier; the empty one means TierBox.
const (
	TierBox Tier = "box"
	TierVM  Tier = "vm"
)

// VM is the "vm" section. It counts only with TierVM.
type VM struct {
	// Kernel is an unpacked kernel package, as written; see hostpath.Expand.
	Kernel  string `json:"kernel,omitempty"`
	Root    bool   `json:"root,omitempty"`
	Emulate bool   `json:"emulate,omitempty"`
}

// mergeTiers lets no source take the guest kernel away.
func mergeTiers(earlier, later Tier) Tier {
	if earlier == TierVM {
		return TierVM
	}
	return cmp.Or(later, earlier)
}

func (d *decoder) vm(n *yaml.Node, vm *VM) {
	d.mapping(n, "vm", fields{
		"kernel":  one(d, &vm.Kernel, parsePath),
		"root":    one(d, &vm.Root, parseBool),
		"emulate": one(d, &vm.Emulate, parseBool),
	})
}

func (vm *VM) merge(later VM) {
	vm.Kernel = cmp.Or(later.Kernel, vm.Kernel)
	vm.Root = vm.Root || later.Root
	vm.Emulate = vm.Emulate || later.Emulate
}

// CheckTierFlags refuses flags that the merged policy would leave without effect.
func (p Policy) CheckTierFlags(f Flags) error {
	flags, err := f.Policy()
	switch {
	case err != nil:
		return err
	case flags.Tier == TierBox && p.Tier == TierVM:
		return cure.With(errors.New("--tier box cannot take the place of `tier: vm` in a policy"),
			"Remove that key from the policy, or leave the flag out")
	case flags.VM != VM{} && p.Tier != TierVM:
		return cure.With(errors.New("--vm-kernel, --vm-root and --vm-emulate are for a run in a VM"), "Add --tier vm")
	}
	return nil
}
