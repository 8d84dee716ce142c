package pod

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/taskenv"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
)

// readPolicy reads the policy from the gateway's variable, its ConfigMap and its flags.
func readPolicy(flags policy.Flags) (policy.Policy, error) {
	return readPolicyFrom(flags, os.Getenv(kube.PolicyVariable), kube.PolicyDir, kube.TaskEnvDir)
}

func readPolicyFrom(flags policy.Flags, text, policyDir, taskEnvDir string) (policy.Policy, error) {
	texts := []PolicyText{{Name: "$" + kube.PolicyVariable, Text: []byte(text)}}
	if _, err := os.Stat(policyDir); errors.Is(err, fs.ErrNotExist) {
		return LoadPolicy(flags, texts...)
	}
	const remake = "Make both ConfigMaps with `postern kube policy`, and then replace the pod"
	path := filepath.Join(policyDir, kube.PolicyFile)
	mounted, err := os.ReadFile(path)
	if err != nil {
		return policy.Policy{}, cure.With(fmt.Errorf("the policy's ConfigMap gives no %s: %w", kube.PolicyFile, err), remake)
	}
	p, err := LoadPolicy(flags, append(texts, PolicyText{Name: path, Text: mounted})...)
	if err != nil {
		return policy.Policy{}, err
	}
	given, err := readKeys(taskEnvDir)
	if err != nil {
		return policy.Policy{}, err
	}
	if names := differing(given, taskenv.Variables(p)); len(names) > 0 {
		return policy.Policy{}, cure.With(
			fmt.Errorf("the ConfigMap of the task's variables does not fit the policy; they differ in %s", strings.Join(names, ", ")), remake)
	}
	return p, nil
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
