package pod

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/postern/postern/internal/kube/registries"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
	"github.com/postern/postern/internal/tier"
	"github.com/postern/postern/ruleset"
)

// nowhere is a home in which no file can exist.
const nowhere = "/proc/self/no-home"

// PolicyText is the content of a policy file.
type PolicyText struct {
	// Name is what errors call it.
	Name string
	Text []byte
	// Registries is what PinRegistries found for the package presets.
	Registries string
}

// PinRegistries asks this machine's package tools on behalf of a pod. It also returns notes for the user.
func PinRegistries(flags policy.Flags, text PolicyText) (PolicyText, []string, error) {
	written, err := flags.Policy()
	if err != nil {
		return text, nil, err
	}
	parsed, err := policy.Parse(text.Name, text.Text)
	if err != nil {
		return text, nil, err
	}
	written.Merge(parsed)
	if !slices.ContainsFunc(written.Presets, registries.IsPreset) {
		return text, nil, nil
	}
	dirs, err := xdg.Find()
	if err != nil {
		return text, nil, err
	}
	here, err := os.Getwd()
	if err != nil {
		return text, nil, err
	}
	// As for `postern run`, no program and no settings of the project's count.
	writable := policy.Sources{Dirs: dirs, Workspace: hostpath.Real(here)}.Writable(written)
	var notes []string
	text.Registries, notes, err = registries.Ask(written.Presets, writable, !flags.NoCredentials)
	return text, notes, err
}

// LoadPolicy returns a pod's policy, and refuses what a pod cannot honour. The injector and the gateway must get
// the same one, so it reads no file and no variable. The process has no environment meanwhile, so nothing else may run.
func LoadPolicy(flags policy.Flags, texts ...PolicyText) (policy.Policy, error) {
	sources := policy.Sources{Workspace: nowhere, Flags: flags, FollowProviders: followProviders}
	var pinned string
	for _, text := range texts {
		parsed, err := policy.Parse(text.Name, text.Text)
		if err != nil {
			return policy.Policy{}, err
		}
		sources.Given.Merge(parsed)
		pinned = cmp.Or(text.Registries, pinned)
	}
	answers, err := registries.Parse(pinned)
	if err != nil {
		return policy.Policy{}, err
	}
	sources.Preset = func(name string, writable []string) (policy.Policy, error) {
		if registries.IsPreset(name) {
			return answers.Preset(name)
		}
		return preset.Load(name, writable)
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
	return tier.ForPod(p)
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

func followProviders(presets map[string]*policy.Policy, written *policy.Policy) error {
	if err := preset.FollowProviders(presets, written); err != nil {
		return cure.With(err, "A pod gets none of your variables. Give a setting with --env NAME=VALUE, and a key as `credentials: [{env: NAME, from: {env: NAME}}]`")
	}
	return nil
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
	isOnHost := func(e policy.Endpoint) bool { return e.Host.Name() == ruleset.HostName }
	switch {
	case slices.ContainsFunc(p.Models.Permitted(), isOnHost):
		return cure.With(errors.New("the policy has a model server on your localhost, which a pod cannot reach"),
			"Put a Service before the server, and give the preset its URL, as in --env OLLAMA_HOST=http://ollama.models.svc.cluster.local:11434")
	case len(network.HostPorts)+len(network.LocalhostPorts) > 0:
		return cure.With(errors.New("host ports and localhost ports do not work in a pod, whose localhost is its own"),
			"Put a Service before the server, and allow its name")
	case len(network.Publish) > 0:
		return cure.With(errors.New("a pod publishes no ports, since every port on which it listens is reachable"),
			"Remove --publish or network.publish, and use a Service")
	case network.UpstreamProxy.TLS:
		return tlsProxyError()
	case p.Limits != policy.Limits{}:
		return cure.With(errors.New("the policy's `limits` do not work in a pod"), "Use the pod's `resources` and `activeDeadlineSeconds`")
	}
	return nil
}

// tlsProxyError refuses a proxy whose decrypted bytes would have to cross the loopback, which the task shares.
func tlsProxyError() error {
	return cure.With(errors.New("a pod's gateway cannot use an https:// proxy"), "Name the proxy's http:// or SOCKS port")
}
