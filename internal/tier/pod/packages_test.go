package pod

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/kube/taskenv"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/starter"
	"github.com/postern/postern/internal/session"
)

const laptopsToken = "the-laptops-own-token"

// pinStarter returns the policy that `postern init` writes for a project of npm, on a machine with a private registry.
func pinStarter(t *testing.T, flags policy.Flags, moreSettings string) (PolicyText, []string) {
	t.Helper()
	home := folderOf(t, map[string]string{".npmrc": "registry=https://npm.corp.test/\n//npm.corp.test/:_authToken=" + laptopsToken + "\n" + moreSettings})
	tools := t.TempDir()
	script := "#!/bin/sh\necho '{\"userconfig\": \"" + filepath.Join(home, ".npmrc") + "\"}'\n"
	if err := os.WriteFile(filepath.Join(tools, "npm"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	restore := must(leaveHome())
	defer restore()
	t.Setenv("HOME", home)
	t.Setenv("PATH", tools)
	draft := starter.Write(folderOf(t, map[string]string{"package.json": "{}"}), func(string) error { return nil }, func(string) bool { return false })
	text, notes, err := PinRegistries(flags, PolicyText{Name: "postern.yaml", Text: draft.YAML})
	if err != nil {
		t.Fatal(err)
	}
	return text, notes
}

func TestThePolicyFromInitTravelsWithoutItsSecret(t *testing.T) {
	text, notes := pinStarter(t, policy.Flags{}, "")
	sample := string(must(os.ReadFile("testdata/registries-v1.json")))
	if text.Registries != sample || strings.Contains(text.Registries, laptopsToken) {
		t.Errorf("pinned %s", text.Registries)
	}
	if !strings.Contains(strings.Join(notes, "\n"), "under the key npm.corp.test") {
		t.Errorf("the notes are %q", notes)
	}
	text, _ = pinStarter(t, policy.Flags{NoCredentials: true}, "")
	if strings.Contains(text.Registries, "logins") {
		t.Errorf("without credentials, pinned %s", text.Registries)
	}
}

func TestARegistryThatOnlyALoginNamesIsAnnounced(t *testing.T) {
	_, notes := pinStarter(t, policy.Flags{}, "//other.corp.test/:_authToken="+laptopsToken+"\n")
	if !strings.HasSuffix(notes[0], ": npm.corp.test, other.corp.test") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestAMirrorsVariablesKeepTheirValues(t *testing.T) {
	restore := must(leaveHome())
	defer restore()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	const mirror = "https://pip.infra.svc.cluster.local/simple"
	t.Setenv("PIP_INDEX_URL", mirror)
	flags := policy.Flags{Presets: []string{"pip"}}
	text, _, err := PinRegistries(flags, PolicyText{})
	if err != nil {
		t.Fatal(err)
	}
	variables := taskenv.Variables(must(LoadPolicy(flags, text)))
	if variables["PIP_INDEX_URL"] != mirror || variables["XDG_CONFIG_DIRS"] != "/run/postern:/etc/xdg" {
		t.Errorf("the variables are %v", variables)
	}
}

func TestNoTokenInAPathAndNoFolderTravels(t *testing.T) {
	restore := must(leaveHome())
	defer restore()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	t.Setenv("PIP_INDEX_URL", "https://pip.corp.test/simple")
	for index, want := range map[string]string{
		"https://dl.corp.test/k3JxQ9vTz2LmW8pa/team/simple":                       "a token in the path of your URL for dl.corp.test",
		"https://dl.corp.test/kGJxQrvTzbLmWepa/team/simple":                       "a token in the path",
		"https://a.corp.test/simple /srv/wheels":                                  `"/srv/wheels"`,
		"file:///srv/wheels":                                                      `"file:///srv/wheels"`,
		"https://bob:k3JxQ9vTz2LmW8pa@dl.corp.test/simple?k3JxQ9vTz2LmW8pa":       "",
		"https://dl.corp.test/MyCompanyPackages/api/v4/projects/12345678/simple/": "",
		"https://dl.corp.test/0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f/simple":        "",
	} {
		t.Setenv("PIP_EXTRA_INDEX_URL", index)
		for _, preset := range []string{"pip", "uv"} {
			text, _, err := PinRegistries(policy.Flags{Presets: []string{preset}}, PolicyText{})
			shown := fmt.Sprint(text.Registries, err)
			if (err == nil) != (want == "") || !strings.Contains(shown, want) || strings.Contains(shown, "JxQ") {
				t.Errorf("%s with %s: %s", preset, index, shown)
			}
		}
	}
}

func TestARegistrysLoginComesFromASecret(t *testing.T) {
	t.Setenv("SSL_CERT_DIR", "")
	text := PolicyText{Text: []byte("presets: [npm, isolated-installs]"), Registries: string(must(os.ReadFile("testdata/registries-v1.json")))}
	p := must(LoadPolicy(policy.Flags{}, text))
	if rule := p.Network.Allow[0]; rule.Pattern.String() != "npm.corp.test" || !rule.FollowRedirects {
		t.Errorf("the rule is %+v", rule)
	}
	variables := taskenv.Variables(p)
	if variables["NPM_CONFIG_GLOBALCONFIG"] != "/run/postern/npmrc" || variables["NODE_EXTRA_CA_CERTS"] == "" {
		t.Errorf("the variables are %v", variables)
	}
	dir := folderOf(t, map[string]string{"npm.corp.test": "the-clusters-token"})
	login := must(useSecrets(p, dir, session.NewConsole(session.Options{Stderr: io.Discard}))).Credentials[0]
	if login.From.File != filepath.Join(dir, "npm.corp.test") || login.Refresh == 0 {
		t.Errorf("the login comes from %+v", login.From)
	}
	if got := login.From.Login.Lines(""); got != "//npm.corp.test/:_authToken="+variables[login.Env]+"\n" {
		t.Errorf("the task's npmrc ends in %q", got)
	}
}

func TestUnreadableRegistriesAreRefused(t *testing.T) {
	for registries, want := range map[string]string{
		`{"v": 2}`: "version is 2",
		`{"v": 1`:  "cannot read",
		`{"v": 1, "presets": {"npm": {"logins": [{}]}}}`: "no host",
	} {
		_, err := LoadPolicy(policy.Flags{Presets: []string{"npm"}}, PolicyText{Registries: registries})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", registries, err, want)
		}
	}
}
