package pod

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/internal/kube/registries"
	"github.com/postern/postern/internal/kube/taskenv"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
)

func variablesFor(t *testing.T, flags policy.Flags) map[string]string {
	t.Helper()
	p, err := LoadPolicy(flags)
	if err != nil {
		t.Fatal(err)
	}
	return taskenv.Variables(p)
}

func TestVariablesDoNotDependOnTheMachine(t *testing.T) {
	flags := policy.Flags{Presets: []string{"claude-code", "github-push"}}
	want := variablesFor(t, flags)
	t.Setenv("ANTHROPIC_BASE_URL", "https://gateway.example.com")
	t.Setenv("ANTHROPIC_API_KEY", "sk-ant-api03-a-real-secret")
	t.Setenv("GH_HOST", "git.example.com")
	if got := variablesFor(t, flags); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if os.Getenv("GH_HOST") != "git.example.com" {
		t.Error("the environment was not put back")
	}
}

// Manifests hold these values, and a later gateway must take them.
func TestVariablesNeverChange(t *testing.T) {
	got := variablesFor(t, policy.Flags{Presets: []string{"claude-code"}, Env: []string{"CLAUDE_CODE_OAUTH_TOKEN="}})
	for name, want := range map[string]string{
		"ANTHROPIC_API_KEY":       "sk-ant-api03-8f2cPosternPlaceholder8f2cPosternPl",
		"CLAUDE_CODE_OAUTH_TOKEN": "",
		"CLAUDE_CONFIG_DIR":       "",
		"SSL_CERT_FILE":           "/run/postern/bundle.pem",
		"JAVA_TOOL_OPTIONS":       "-Djavax.net.ssl.trustStore=/run/postern/truststore.p12",
	} {
		if got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
}

func TestPlainRulesNeedNoVariables(t *testing.T) {
	if got := variablesFor(t, policy.Flags{Allow: []string{"example.com"}}); len(got) > 0 {
		t.Error(got)
	}
}

func TestEveryPresetLoads(t *testing.T) {
	for _, name := range preset.Names() {
		if registries.IsPreset(name) {
			continue
		}
		env := []string{"AWS_REGION=us-east-1", "AZURE_OPENAI_ENDPOINT=https://x.openai.azure.com", "OLLAMA_HOST=http://ollama.models.svc.cluster.local:11434"}
		var own PolicyText
		if name == "azure" {
			own.Text = []byte("credentials: [{env: AZURE_OPENAI_API_KEY, from: {env: AZURE_OPENAI_API_KEY}}]")
		}
		_, err := LoadPolicy(policy.Flags{Presets: []string{name}, Env: env}, own)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWhatAPodCannotHonourIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"network: {host_ports: [80]}":                 "host ports",
		"network: {publish: [8080]}":                  "publishes no ports",
		"limits: {timeout: 1m}":                       "limits",
		"network: {upstream_proxy: 'https://a.test'}": "https:// proxy",
		"presets: [ollama]":                           "on your localhost",
		"presets: [npm]":                              "registries",
		"environment: {set: {DATA: ~/x}}":             "DATA",
		"filesystem: {keep: [~/.history]}":            "keep",
		"netwrk: {}":                                  "given.yaml",
	} {
		_, err := LoadPolicy(policy.Flags{}, PolicyText{Name: "given.yaml", Text: []byte(text)})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %s", text, err, want)
		}
	}
}
