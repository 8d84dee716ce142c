package inject

import (
	"reflect"
	"strings"
	"testing"

	"github.com/postern/postern/internal/kube/inject/manifest"
	"github.com/postern/postern/internal/policy"
)

func TestConfigMapsKeepEveryText(t *testing.T) {
	for _, text := range []string{"", "no", "1", "$(A)", "a: b # c\n", "  a\n\n", "a\n---\nb", "a \n\tb\n"} {
		documents, err := manifest.Read([]byte(ConfigMaps("p", "team", text, "", map[string]string{"ON": text})))
		if err != nil || len(documents) != 3 {
			t.Fatalf("%q: %d parts, %v", text, len(documents), err)
		}
		first, second := documents[0].Value, documents[2].Value
		if !first.Get("data", "policy.yaml").Equal(manifest.Text(text)) || !second.Get("data", "ON").Equal(manifest.Text(text)) ||
			!second.Get("metadata").Equal(manifest.MustParse("{name: p-env, namespace: team}")) {
			t.Errorf("%q: got\n%s%s", text, first.YAML(), second.YAML())
		}
	}
}

func TestFoldedFlagsMeanTheSame(t *testing.T) {
	flags := policy.Flags{
		Allow:   []string{"a.example,*.b.example:22", "203.0.113.0/24:5432", "[2001:db8::1]:80"},
		Deny:    []string{"c.b.example"},
		Presets: []string{"github"},
		Env:     []string{"A=no", "B="},
		Ask:     new(true),
	}
	for _, text := range []string{
		"",
		"{}",
		"# Nothing yet.\n",
		"---\nNetwork: # Mine.\n  Allow: d.example e.example\n  deny:\nask: false\n",
		"network:\n  allow: &hosts # Mine.\n  - d.example\ncredentials: [{env: K, from: {env: K}, hosts: *hosts}]\n",
		"environment:\n  set:\n    A: 1\n    C: NO # Mine.\n",
		`{"network": {"allow": [{"host": "a.example", "methods": ["GET"]}]}}`,
	} {
		folded, err := FoldFlags(text, flags)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if !reflect.DeepEqual(merged(t, folded, policy.Flags{}), merged(t, text, flags)) || strings.Count(folded, "# Mine.") != strings.Count(text, "# Mine.") {
			t.Errorf("%q became\n%s", text, folded)
		}
	}
}

func merged(t *testing.T, text string, flags policy.Flags) (sum policy.Policy) {
	t.Helper()
	file, err := policy.Parse("policy.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	added, err := flags.Policy()
	if err != nil {
		t.Fatal(err)
	}
	sum.Merge(file)
	sum.Merge(added)
	return sum
}
