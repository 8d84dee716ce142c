package tier

import (
	"errors"
	"fmt"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/ruleset"
)

// ForContainer returns the policy that a container gets. It refuses the grants that only a box can honour. The preset
// for isolated installs is left to WarnOfUnapplied instead, since `init` writes it into a policy that must serve containers too.
func ForContainer(p policy.Policy) (policy.Policy, error) {
	p, err := ForPod(p)
	return p.WithoutRegistryInspection(), err
}

// ForPod is ForContainer for a task that is sure to get the variables that make it trust Postern's authority.
func ForPod(p policy.Policy) (policy.Policy, error) {
	if p.IsolatesInstalls() {
		builtIn, err := preset.Load(policy.InstallsPreset, nil)
		if err != nil {
			return policy.Policy{}, err
		}
		p = p.WithoutInstallTool(builtIn)
	}
	return p, checkForContainer(p)
}

func checkForContainer(p policy.Policy) error {
	if ports := p.Network.LocalhostPorts; len(ports) > 0 {
		return cure.With(fmt.Errorf("localhost port %d works only with `postern run`, since a container's localhost is its own", ports[0]),
			"Use --host-port %d (network.host_ports), and connect to %s", ports[0], ruleset.HostName)
	}
	if len(p.Filesystem.Devices) > 0 || p.Filesystem.GPU {
		return cure.With(errors.New("devices can be granted only with `postern run`, since a container's are up to its engine"),
			"Remove them from the policy, and give the engine its own --device or --gpus")
	}
	if caps := p.Limits; caps != (policy.Limits{Timeout: caps.Timeout}) {
		return cure.With(errors.New("memory, processes, cpus and scratch can be capped only with `postern run`, since a container's are up to its engine"),
			"Remove them from `limits`, and give the engine its own --memory, --pids-limit, --cpus or --storage-opt")
	}
	if p.Tier == policy.TierVM {
		return cure.With(errors.New("`tier: vm` works only with `postern run`, since a container's kernel is up to its engine"),
			"Give the container a policy without that key")
	}
	if len(p.Tools) > 0 {
		return cure.With(fmt.Errorf("`tools` work only with `postern run`: in a container, the tool %s would have all that the task has", p.Tools[0].Name),
			"Give the container a policy without `tools`, and without a preset that brings them, as with --policy FILE")
	}
	return nil
}
