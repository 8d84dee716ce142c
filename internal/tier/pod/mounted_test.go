package pod

import (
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
		_, err := readPolicyFrom(policy.Flags{}, "", folderOf(t, c.policy), folderOf(t, c.variables))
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
