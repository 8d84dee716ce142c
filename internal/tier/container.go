package tier

import (
	"fmt"

	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session"
)

// ContainerLayers returns the layers that attach and sidecar share. links says what links the container has.
func ContainerLayers(lease *keeper.Lease, links string) []record.Layer {
	families := "IPv4 and IPv6"
	if len(lease.Sockets.Proxy) == 1 {
		families = "IPv4; IPv6 is off in the container"
	}
	rules := lease.Sockets.Rules
	return []record.Layer{
		{Name: "network", Enforced: true, Detail: "Postern's: " + links},
		{Name: "rules", Enforced: rules > 0, Detail: fmt.Sprintf("%d nftables rules read back (%s)", rules, families)},
		{Name: "filesystem", Detail: "the engine's, as are the environment and the system call filter"},
	}
}

// WarnOfUnapplied warns of each part of the policy that only a box can
// enforce, and returns a layer for each.
func WarnOfUnapplied(console session.Console, p policy.Policy) []record.Layer {
	const section = "the policy's %s section is not applied: that is up to the engine"
	var details []string
	if files := p.Filesystem; len(files.Read)+len(files.Write)+len(files.Hide)+len(files.Keep) > 0 {
		details = append(details, fmt.Sprintf(section, "filesystem"))
	}
	if len(p.Environment.Pass)+len(p.Environment.Set) > 0 {
		details = append(details, fmt.Sprintf(section, "environment"))
	}
	if p.IsolatesInstalls() {
		details = append(details, "the preset "+policy.InstallsPreset+" is not applied: in a container, an install has all that the task has")
	}
	var layers []record.Layer
	for _, detail := range details {
		console.Warn("%s", detail)
		layers = append(layers, record.Layer{Name: "policy", Detail: detail})
	}
	return layers
}
