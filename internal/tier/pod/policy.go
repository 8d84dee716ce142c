package pod

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
	"github.com/postern/postern/internal/policy/preset/packages"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/xdg"
	"github.com/postern/postern/internal/tier"
)

// nowhere is a home in which no file can exist.
const nowhere = "/proc/self/no-home"

// PolicyText is the content of a policy file.
type PolicyText struct {
	// Name is what errors call it.
	Name string
	Text []byte
}

// LoadPolicy returns a pod's policy, and refuses what a pod cannot honour. The injector and the gateway must get
// the same one, so it reads no file and no variable. The process has no environment meanwhile, so nothing else may run.
func LoadPolicy(flags policy.Flags, texts ...PolicyText) (policy.Policy, error) {
	sources := policy.Sources{Workspace: nowhere, Flags: flags, Preset: loadPreset, FollowProviders: preset.FollowProviders}
	for _, text := range texts {
		parsed, err := policy.Parse(text.Name, text.Text)
		if err != nil {
			return policy.Policy{}, err
		}
		sources.Given.Merge(parsed)
	}
	if err := checkWritten(sources); err != nil {
		return policy.Policy{}, err
	}
	restore, err := leaveHome()
	defer restore()
	if err != nil {
		return policy.Policy{}, err
	}
	sources.Dirs, err = xdg.Find()
	if err != nil {
		return policy.Policy{}, err
	}
	p, err := policy.Load(sources)
	if err != nil {
		return policy.Policy{}, err
	}
	p.Credentials = slices.DeleteFunc(p.Credentials, func(c policy.Credential) bool {
		value, isSet := p.Environment.Set[c.Env]
		return c.Optional && isSet && value == "" // This is how a user says which of a preset's keys they lack.
	})
	p.Filesystem.Keep = nil // Only a preset's are left, and a pod has no home of Postern's.
	if err := checkLoaded(p); err != nil {
		return policy.Policy{}, err
	}
	return tier.ForContainer(p)
}

// leaveHome hides the user's variables and files from the presets, until restore is called.
func leaveHome() (restore func(), err error) {
	saved := os.Environ()
	restore = func() {
		os.Clearenv()
		for _, entry := range saved {
			name, value, _ := strings.Cut(entry, "=")
			_ = os.Setenv(name, value) // It fails only for an entry that no program can look up.
		}
	}
	os.Clearenv()
	return restore, os.Setenv("HOME", nowhere)
}

func loadPreset(name string, writable []string) (policy.Policy, error) {
	tool := strings.TrimSuffix(name, "-download")
	if packages.IsTool(tool) {
		return policy.Policy{}, cure.With(fmt.Errorf("the preset %s asks %s for its registries, and a pod's gateway cannot run the task's %[2]s", name, tool),
			"Name the hosts with --allow or network.allow; `postern presets %s` shows those of your machine", name)
	}
	return preset.Load(name, writable)
}

// checkWritten refuses what is harmless in a preset, but would be ignored in the user's own policy.
func checkWritten(sources policy.Sources) error {
	written, err := sources.Flags.Policy()
	if err != nil {
		return err
	}
	written.Merge(sources.Given)
	for name, value := range written.Environment.Set {
		if strings.HasPrefix(value, "~/") {
			return cure.With(fmt.Errorf("the policy sets %s to a path in the home folder, which Postern does not know for a pod", name), "Write the whole path")
		}
	}
	if len(written.Filesystem.Keep) > 0 {
		return cure.With(errors.New("`filesystem.keep` does not work in a pod"), "Mount a volume there instead")
	}
	return nil
}

func checkLoaded(p policy.Policy) error {
	network := p.Network
	for _, pattern := range network.Deny {
		name := pattern.Name()
		if name != "" && !pattern.IsWildcard() && !strings.Contains(name, ".") || strings.HasSuffix(name, ".svc") {
			return cure.With(fmt.Errorf("the deny rule %s has a short name, and a task could still use the full one", pattern),
				"Write the full name, as in db.shop.svc.cluster.local")
		}
	}
	switch {
	case len(network.HostPorts)+len(network.LocalhostPorts) > 0:
		return cure.With(errors.New("host ports and localhost ports do not work in a pod, whose localhost is its own"),
			"Put a Service before the server, and allow its name")
	case len(network.Publish) > 0:
		return cure.With(errors.New("a pod publishes no ports, since every port on which it listens is reachable"),
			"Remove --publish or network.publish, and use a Service")
	case p.Limits != policy.Limits{}:
		return cure.With(errors.New("the policy's `limits` do not work in a pod"), "Use the pod's `resources` and `activeDeadlineSeconds`")
	}
	return nil
}
