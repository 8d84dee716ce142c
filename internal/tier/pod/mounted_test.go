package pod

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/session"
)

func TestTheTasksVariablesMustFitTheConfigMap(t *testing.T) {
	const setting = "environment: {set: {MODE: ci}}"
	type files = map[string]string
	for _, c := range []struct {
		policy, variables files
		want              string
	}{
		{files{"policy.yaml": "network: {allow: [a.test]}"}, nil, ""},
		{files{"policy.yaml": setting}, files{"MODE": "ci", "..data": ""}, ""},
		{files{"policy.yaml": setting}, nil, "differ in MODE"},
		{files{"policy.yaml": setting}, files{"MODE": "other", "OLD": ""}, "differ in MODE, OLD"},
		{files{"policy.yml": setting}, nil, "gives no policy.yaml"},
	} {
		_, _, err := mounted{policyDir: folderOf(t, c.policy), taskEnvDir: folderOf(t, c.variables), state: &state{dir: t.TempDir()}}.load()
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v with %v: got %v, want %q", c.policy, c.variables, err, c.want)
		}
	}
}

func TestASecretsKeyStandsForItsVariable(t *testing.T) {
	t.Setenv("SSL_CERT_DIR", "")
	t.Setenv("GH_TOKEN", "")
	t.Setenv("GITHUB_TOKEN", "")
	p := must(LoadPolicy(policy.Flags{Presets: []string{"github-push", "bedrock"}, Env: []string{"AWS_REGION=us-east-1"}}))
	keys := map[string]string{"AWS_ACCESS_KEY_ID": "id\n", "AWS_SECRET_ACCESS_KEY": "secret-key", "GH_TOKN": "misspelt"}
	var stderr strings.Builder
	console := session.NewConsole(session.Options{Stderr: &stderr})
	if _, err := useSecrets(p, folderOf(t, keys), console); err == nil || !strings.Contains(err.Error(), "GH_TOKEN or GITHUB_TOKEN") {
		t.Errorf("without a token: %v", err)
	}
	keys["GITHUB_TOKEN"] = "a-real-token"
	dir := folderOf(t, keys)
	credentials := must(useSecrets(p, dir, console)).Credentials
	aws, github := credentials[0], credentials[1]
	if aws.From.Value != "id secret-key " || github.From.File != filepath.Join(dir, "GITHUB_TOKEN") || github.Refresh == 0 {
		t.Errorf("the sources are %+v and %+v", aws.From, github.From)
	}
	if strings.Count(stderr.String(), "\n") != 1 || !strings.Contains(stderr.String(), "GH_TOKN") {
		t.Errorf("warned of %q", stderr.String())
	}
}

func TestAPodKeepsThePolicyThatItStartedWith(t *testing.T) {
	m := mounted{policyDir: folderOf(t, map[string]string{"policy.yaml": "network: {allow: [a.test]}"}), state: &state{dir: t.TempDir()}}
	_, source, err := m.load()
	if err != nil || m.keep(source) != nil {
		t.Fatal(err)
	}
	ended, end := context.WithCancel(t.Context())
	end()
	if m.awaitChange(ended, source) {
		t.Error("an unchanged ConfigMap counts as changed")
	}
	m.policyDir = folderOf(t, map[string]string{"policy.yaml": "netwrk: {}"})
	if !m.awaitChange(ended, source) {
		t.Error("the change went unnoticed")
	}
	for _, dir := range []string{m.state.dir, "testdata/state"} {
		m.state = &state{dir: dir}
		p, _, err := m.load()
		if err != nil || p.Network.Allow[0].Pattern.String() != "a.test" {
			t.Errorf("%s: got %v and %v", dir, p.Network.Allow, err)
		}
		if dir == "testdata/state" && p.Environment.Set["MIRROR"] != "a.test" {
			t.Errorf("the sample's variables are %v", p.Environment.Set)
		}
	}
}

func TestASecretTakesThePlaceOfALaptopsFileOrCommand(t *testing.T) {
	t.Setenv("SSL_CERT_DIR", "")
	console := session.NewConsole(session.Options{Stderr: io.Discard})
	for _, from := range []string{"{file: ~/.tickets}", "{command: [no-such-vault, read]}"} {
		text := "network: {allow: [a.test]}\ncredentials: [{env: TICKETS, hosts: [a.test], from: " + from + "}]"
		p := must(LoadPolicy(policy.Flags{}, PolicyText{Text: []byte(text)}))
		if _, err := useSecrets(p, t.TempDir(), console); err == nil || !strings.Contains(err.Error(), "the key TICKETS") {
			t.Errorf("%s without a Secret: %v", from, err)
		}
		dir := folderOf(t, map[string]string{"TICKETS": "a-real-token"})
		got := must(useSecrets(p, dir, console)).Credentials[0].From
		if got.File != filepath.Join(dir, "TICKETS") || got.Command != nil {
			t.Errorf("%s became %+v", from, got)
		}
	}
}

func TestAProxyWithTLSIsRefusedAtTheStart(t *testing.T) {
	restore := must(leaveHome())
	defer restore()
	dir := folderOf(t, map[string]string{"HTTPS_PROXY": "https://proxy.test"})
	_, err := useSecrets(policy.Policy{}, dir, session.NewConsole(session.Options{Stderr: io.Discard}))
	if err == nil || !strings.Contains(err.Error(), "https:// proxy") {
		t.Errorf("got %v", err)
	}
}
