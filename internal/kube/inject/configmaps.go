package inject

import (
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/inject/manifest"
	"github.com/postern/postern/internal/policy"
)

// envSuffix makes the name of the ConfigMap with the task's variables from that of the policy's.
const envSuffix = "-env"

// ConfigMaps returns the manifest of a policy's two ConfigMaps. The namespace and registries may be "".
func ConfigMaps(name, namespace, policyText, registries string, variables map[string]string) string {
	configMap := func(name string, data *manifest.Value) string {
		metadata := reference(name)
		if namespace != "" {
			metadata = metadata.With("namespace", manifest.Text(namespace))
		}
		return manifest.Map("apiVersion", manifest.Text("v1")).
			With("kind", manifest.Text("ConfigMap")).
			With("metadata", metadata).
			With("data", data).
			YAML()
	}
	// The second is printed even if it is empty, so that it replaces an earlier policy's.
	values := manifest.EmptyMap()
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		values = values.With(key, manifest.Text(variables[key]))
	}
	files := manifest.Map(kube.PolicyFile, manifest.Text(policyText))
	if registries != "" {
		files = files.With(kube.RegistriesFile, manifest.Text(registries))
	}
	return configMap(name, files) + "---\n" + configMap(name+envSuffix, values)
}

// FoldFlags returns a valid policy file's text with the presets, hosts and variables of the flags added. The text may be "".
func FoldFlags(text string, flags policy.Flags) (string, error) {
	added, err := flags.Policy()
	if err != nil {
		return "", err
	}
	documents, err := manifest.Read([]byte(text))
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(documents, func(d manifest.Document) bool { return len(d.Value.Keys()) > 0 })
	if i < 0 {
		return withAdded(manifest.Map("version", manifest.Number(policy.Version)), added).YAML(), nil
	}
	documents[i].Text, err = documents[i].Rewrite(withAdded(documents[i].Value, added))
	var folded strings.Builder
	for _, document := range documents {
		folded.WriteString(document.Text)
	}
	return folded.String(), err
}

func withAdded(file *manifest.Value, added policy.Policy) *manifest.Value {
	for _, preset := range added.Presets {
		file = withItem(file, preset, "presets")
	}
	for _, rule := range added.Network.Allow {
		file = withItem(file, rule.Pattern.String(), "network", "allow")
	}
	for _, pattern := range added.Network.Deny {
		file = withItem(file, pattern.String(), "network", "deny")
	}
	for _, name := range slices.Sorted(maps.Keys(added.Environment.Set)) {
		file = file.WithPath(append(asSpelled(file, "environment", "set"), name), manifest.Text(added.Environment.Set[name]))
	}
	if added.Ask != nil {
		file = file.WithPath(asSpelled(file, "ask"), manifest.Bool(*added.Ask))
	}
	return file
}

// withItem appends to a list of a policy's, which may be written as a single value.
func withItem(file *manifest.Value, item string, keys ...string) *manifest.Value {
	keys = asSpelled(file, keys...)
	list := file.Get(keys...)
	if list.IsSet() && !list.IsList() {
		list = manifest.List(list)
	}
	return file.WithPath(keys, manifest.List(append(list.Items(), manifest.Text(item))...))
}

// asSpelled returns nested keys as a policy has them, which may be in any case.
func asSpelled(file *manifest.Value, keys ...string) []string {
	var spelled []string
	for _, key := range keys {
		for _, written := range file.Get(spelled...).Keys() {
			if strings.EqualFold(written, key) {
				key = written
			}
		}
		spelled = append(spelled, key)
	}
	return spelled
}
