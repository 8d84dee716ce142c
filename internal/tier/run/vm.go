package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/vm"
	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// With --tier vm, the box is planned, guarded and cleaned up as ever. It runs a file
// server in place of the task, and a guest gets its files and its network from it.

// inVM is what a site has only with --tier vm.
type inVM struct {
	host *vm.Host
	// ending is closed when the user asks Postern to end.
	ending <-chan struct{}
	// machine is nil until the guest is up.
	machine *vm.Machine
}

// findVM refuses what a guest cannot do, and finds what it needs.
func (s *site) findVM(ending <-chan struct{}) error {
	if s.grants.Policy.Tier != policy.TierVM {
		return s.checkResumedTier()
	}
	if err := checkForGuest(s.grants.Policy, s.task); err != nil {
		return err
	}
	host, err := vm.FindHost(s.grants.Policy, s.grants.Dirs, s.grants.Workspace, s.writable)
	if err != nil {
		return err
	}
	s.vm = &inVM{host: host, ending: ending}
	return nil
}

// checkResumedTier keeps a forgotten flag from running a guest's files on the host's kernel.
// A policy's `tier: box` is no answer, since the earlier run's flag overruled it too.
func (s *site) checkResumedTier() error {
	earlier, err := s.openResumed()
	if err != nil || earlier == nil || s.task.NamesTier {
		return err
	}
	var ran struct{ Tier policy.Tier }
	if err := json.Unmarshal(earlier.Policy, &ran); err != nil {
		return fmt.Errorf("read the policy of run %s: %w", earlier.ID, err)
	}
	if ran.Tier == policy.TierVM {
		return cure.With(fmt.Errorf("run %s had a guest kernel, and this one would not", earlier.ID),
			"Give --tier vm again, or --tier box to go on without one")
	}
	return nil
}

// checkForGuest has one row for each in the table of docs/vm.md, but for those of checkGrantsForGuest.
func checkForGuest(p policy.Policy, task Task) error {
	if p.IsolatesInstalls() {
		return cure.With(fmt.Errorf("the preset %s cannot work with --tier vm, since an install's box would run on the host's kernel", policy.InstallsPreset),
			"Add --no-isolated-installs, and installs run in the guest with all that the task has")
	}
	unfit := []struct {
		isAsked      bool
		name, reason string
	}{
		{len(p.Tools) > 0, "`tools`", "a tool's box would run on the host's kernel"},
		{task.Trace != nil && *task.Trace, "--trace", "the host cannot see a guest's programs"},
		{p.Limits.Processes > 0, "--processes (limits.processes)", "the host cannot count a guest's processes"},
		{len(p.Filesystem.Devices) > 0, "--device (filesystem.devices)", "a guest has none of the host's devices"},
		{p.Filesystem.GPU, "--gpu (filesystem.gpu)", "a guest has none of the host's devices"},
	}
	for _, feature := range unfit {
		if feature.isAsked {
			return unfitForGuest(feature.name, feature.reason)
		}
	}
	return nil
}

// checkGrantsForGuest refuses a grant that the guest would see but could not use, or would not see.
func (s *site) checkGrantsForGuest() error {
	agent := hostpath.Real(s.sshAgent())
	for _, m := range s.plan.Layout.Mounts {
		isGrant := m.Source == m.Path && (m.Kind == layout.ReadOnly || m.Kind == layout.Writable)
		if !isGrant || m.Path == agent {
			continue
		}
		if hostpath.WithinAny(m.Path, []string{"/dev", "/sys"}) {
			return unfitForGuest("the grant of "+m.Path, "a guest has its own /dev and /sys")
		}
		if info, err := os.Stat(m.Path); err == nil && info.Mode()&(os.ModeSocket|os.ModeNamedPipe) != 0 {
			return unfitForGuest("the grant of "+m.Path, "a socket or a pipe does not reach across kernels")
		}
	}
	return nil
}

func unfitForGuest(name, reason string) error {
	return cure.With(fmt.Errorf("%s cannot work with --tier vm, since %s", name, reason),
		"Leave it out of this run, or run the task in a box")
}

// sshAgent returns the socket that --ssh-agent shares, or "".
func (s *site) sshAgent() string {
	if !s.grants.Policy.Filesystem.SSHAgent {
		return ""
	}
	return os.Getenv("SSH_AUTH_SOCK")
}

// bootGuest takes the layers of the box, and returns those of the whole.
func (s *site) bootGuest(ofBox []record.Layer) ([]record.Layer, error) {
	if err := s.checkGrantsForGuest(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() {
		select {
		case <-s.vm.ending:
			cancel(errors.New("the run was ended before its guest was up"))
		case <-ctx.Done():
		}
	}()
	defer s.vm.host.Close()
	machine, err := s.vm.host.Boot(ctx, vm.Config{
		Box:     s.box,
		Bwrap:   s.bwrap,
		DiskDir: s.grants.Dirs.State,
		Guest: guest.Config{
			Mounts:         s.plan.Layout.Mounts,
			LocalhostPorts: s.grants.Policy.Network.LocalhostPorts,
			SSHAgent:       s.sshAgent(),
		},
	})
	if err != nil {
		return nil, err
	}
	s.vm.machine = machine
	return machine.Layers(ofBox), nil
}

// guest returns nil for a box, and until the guest is up.
func (v *inVM) guest() *vm.Machine {
	if v == nil {
		return nil
	}
	return v.machine
}

// reachGuest has a gateway ask the guest where it would ask the box.
func reachGuest(network *gateway.Network, machine *vm.Machine) {
	network.Proc = nil
	network.Processes = machine.Find
	network.Localhost = netns.GuestLocalhost()
	network.Sockets.Dial = machine.Dial
	network.LeastPatience = machine.LeastPatience()
}

// close returns when no process of the guest's is left. For a box, it does nothing.
func (v *inVM) close() {
	if machine := v.guest(); machine != nil {
		machine.Close()
	}
}
