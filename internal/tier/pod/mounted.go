package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/taskenv"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
)

// mounted says where a gateway finds its policy.
type mounted struct {
	flags policy.Flags
	// given is from the gateway's variables.
	given                 PolicyText
	policyDir, taskEnvDir string
	state                 *state
}

// configMap is the content of the policy's ConfigMap.
type configMap struct {
	Policy     string `json:"policy"`
	Registries string `json:"registries,omitempty"`
}

const remake = "Make both ConfigMaps with `postern kube policy`"

func findMounted(flags policy.Flags, s *state) mounted {
	given := PolicyText{
		Name:       "$" + kube.PolicyVariable,
		Text:       []byte(os.Getenv(kube.PolicyVariable)),
		Registries: os.Getenv(kube.RegistriesVariable),
	}
	return mounted{flags: flags, given: given, policyDir: kube.PolicyDir, taskEnvDir: kube.TaskEnvDir, state: s}
}

// load returns the policy, and the ConfigMap if it came from one. Once a task may have started, that is the
// one that keep has stored: the task's variables and the hosts of the authority that it trusts cannot change.
func (m mounted) load() (policy.Policy, *configMap, error) {
	if _, err := os.Stat(m.policyDir); errors.Is(err, fs.ErrNotExist) {
		p, err := LoadPolicy(m.flags, m.given)
		return p, nil, err
	}
	source, err := readJSON[*configMap](m.state.path(configMapFile))
	if err != nil {
		return policy.Policy{}, nil, err
	}
	isFirst := source == nil
	if isFirst {
		source, err = m.readConfigMap()
		if err != nil {
			return policy.Policy{}, nil, err
		}
	}
	text := PolicyText{Name: filepath.Join(m.policyDir, kube.PolicyFile), Text: []byte(source.Policy), Registries: source.Registries}
	p, err := LoadPolicy(m.flags, m.given, text)
	if err == nil && isFirst {
		err = m.checkVariables(p)
	}
	return p, source, err
}

func (m mounted) readConfigMap() (*configMap, error) {
	keys, err := readKeys(m.policyDir)
	if err != nil {
		return nil, err
	}
	text, isThere := keys[kube.PolicyFile]
	if !isThere {
		return nil, cure.With(fmt.Errorf("the policy's ConfigMap gives no %s", kube.PolicyFile), remake)
	}
	return &configMap{Policy: text, Registries: keys[kube.RegistriesFile]}, nil
}

func (m mounted) checkVariables(p policy.Policy) error {
	given, err := readKeys(m.taskEnvDir)
	if err != nil {
		return err
	}
	if names := differing(given, taskenv.Variables(p)); len(names) > 0 {
		return cure.With(
			fmt.Errorf("the ConfigMap of the task's variables does not fit the policy; they differ in %s", strings.Join(names, ", ")), remake)
	}
	return nil
}

// keep stores the ConfigMap for the pod's later gateways.
func (m mounted) keep(source *configMap) error {
	_, err := m.state.once(configMapFile, func() ([]byte, error) { return json.Marshal(source) })
	return err
}

// awaitChange reports whether the ConfigMap came to differ from source before ctx ended.
func (m mounted) awaitChange(ctx context.Context, source *configMap) bool {
	const interval = 15 * time.Second
	for {
		now, err := m.readConfigMap() // It fails for a moment while the kubelet replaces the files.
		if err == nil && *now != *source {
			return true
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return false
		}
	}
}

// differing returns the sorted names that are not in both with the same value.
func differing(a, b map[string]string) []string {
	names := slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		first, inA := a[name]
		second, inB := b[name]
		return inA == inB && first == second
	})
}

// readKeys returns the keys of a mounted ConfigMap or Secret. One that is not mounted has none.
func readKeys(dir string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	keys := make(map[string]string)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "..") { // the kubelet's own
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		keys[entry.Name()] = string(content)
	}
	return keys, nil
}
