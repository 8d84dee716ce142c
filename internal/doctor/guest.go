package doctor

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"

	"github.com/postern/postern/internal/box/vm"
	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/box/vm/kernel"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/hostpath"
)

// GuestNeeds checks what any guest needs of this machine, and boots none.
func GuestNeeds(sources policy.Sources) iter.Seq[Finding] {
	g := &guestTrial{sources: sources, policy: policy.Policy{VM: policy.VM{Root: true}}}
	return findings(g.needs())
}

func wantsGuest(sources policy.Sources, p policy.Policy) bool {
	flags := sources.Flags
	isAsked := flags.VMEmulate || flags.VMRoot || len(flags.VMKernel) > 0 || p.Tier == policy.TierVM
	return isAsked || len(flags.Tier) == 0 && kernel.IsSetUp(sources.Dirs)
}

// guestChecks end with a boot. Only that shows whether KVM works: inside another VM, it may open and run nothing.
func guestChecks(ctx context.Context, sources policy.Sources, p policy.Policy) []check {
	g := &guestTrial{sources: sources, policy: p}
	checks := g.needs()
	boot := check{need: "guest", after: []string{"box"}, run: func() (string, error) { return checkTrial(ctx, sources, g.tier) }}
	for _, c := range checks {
		boot.after = append(boot.after, c.need)
	}
	return append(checks, boot)
}

// guestTrial collects, check by check, what a trial in a guest must be told.
type guestTrial struct {
	sources policy.Sources
	policy  policy.Policy
	tier    tier
}

func (g *guestTrial) needs() []check {
	g.tier.flags = []string{"--tier", "vm", "--cpus", "1", "--memory", "512M"}
	checks := []check{
		{need: "guest kernel", run: g.findKernel},
		{need: "QEMU", run: g.findQEMU, cure: thisHost().qemuCure},
		{need: "accelerator", run: g.findAccelerator},
	}
	if g.policy.VM.Root {
		g.tier.flags = append(g.tier.flags, "--vm-root")
		checks = append(checks, check{need: "mkfs.ext4", run: guest.FindMkfs})
	}
	return checks
}

func (g *guestTrial) findKernel() (string, error) {
	dir := g.policy.VM.Kernel
	if dir != "" {
		dir = hostpath.Expand(dir, g.sources.Dirs.Home, g.sources.Workspace)
	}
	found, err := kernel.Find(dir, g.sources.Dirs, g.sources.Writable(g.policy))
	if err != nil {
		return "", err
	}
	defer found.Close()
	g.tier.flags = append(g.tier.flags, "--vm-kernel", found.Source)
	return fmt.Sprintf("Linux %s in %s\n%s", found.Version, found.Source, found.Digest), nil
}

func (g *guestTrial) findQEMU() (string, error) {
	path, err := vm.FindQEMU(g.sources.Writable(g.policy))
	if err != nil {
		return "", errors.New(err.Error()) // the check has a cure for this distribution
	}
	g.tier.programDirs = []string{filepath.Dir(path)}
	return path, nil
}

func (g *guestTrial) findAccelerator() (string, error) {
	if g.policy.VM.Emulate {
		g.tier.flags = append(g.tier.flags, "--vm-emulate")
		return "emulation, which QEMU does not hold to be a security boundary", nil
	}
	return "KVM can be opened", vm.CheckKVM()
}
