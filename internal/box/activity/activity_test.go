package activity

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/record"
)

func TestWithoutSecrets(t *testing.T) {
	known := secretValues([]string{"DB_PASSWORD=swordfish", "EMPTY_TOKEN=", "TOKEN_FILE=/run/key", "USE_TOKEN=true", "EDITOR=vim"})
	// A bar separates the arguments.
	for given, want := range map[string]string{
		"psql|host=a password=swordfish":                         "psql|host=a password=[removed]",
		"echo|aswordfishb":                                       "echo|a[removed]b",
		"tool|--password|opensesame|file":                        "tool|--password|[removed]|file",
		"sh|-c|curl -u me:hunter2 https://a.test?b=c":            "sh|-c|curl -u me:[removed] https://a.test?[removed]",
		"git|clone|https://me:hunter22@a.test/x":                 "git|clone|https://me:[removed]@a.test/x",
		"curl|-su|me:hunter2|-ume:hunter2|a.test:80":             "curl|-su|me:[removed]|-ume:[removed]|a.test:80",
		"mysql|-e|update t set a=1|-phunter2":                    "mysql|-e|update t set a=1|-p[removed]",
		"curl|-d|set it|-u|me:hunter2":                           "curl|-d|set it|-u|me:[removed]",
		"mysql|-e|select login from t|-phunter2":                 "mysql|-e|select login from t|-p[removed]",
		"curl|-d|a login or openssl|-u|me:hunter2":               "curl|-d|a login or openssl|-u|me:[removed]",
		"mysql|-phunter2|shop":                                   "mysql|-p[removed]|shop",
		"docker|login|-p|hunter2":                                "docker|login|-p|[removed]",
		"curl|-H|Cookie: a=1; sid=\"x y\"|a.test":                "curl|-H|Cookie: [removed]|a.test",
		"curl|-HCookie: a=1; b=2|-sH|x-api-key: 12|a.test":       "curl|-HCookie: [removed]|-sH|x-api-key: [removed]|a.test",
		"wget|--header=X-Session-Id: 12 34|a.test":               "wget|--header=X-Session-Id: [removed]|a.test",
		"git|-c|http.extraHeader=AUTHORIZATION: basic dTpw":      "git|-c|http.extraHeader=AUTHORIZATION: [removed]",
		"sh|-c|curl -H 'cookie: a=1; b=2' a.test; ls":            "sh|-c|curl -H 'cookie: [removed]' a.test; ls",
		"sh|-c|eval \"curl -H \\\"Cookie: a=1; b=2\\\" a.test\"": "sh|-c|eval \"curl -H \\\"Cookie: [removed]\\\" a.test\"",
		"sh|-c|http a.test Cookie:a=1 b":                         "sh|-c|http a.test Cookie:[removed] b",
		"curl|-sb|a=1; b=2|--cookie|c=3|-b|jar":                  "curl|-sb|[removed]|--cookie|[removed]|-b|jar",
		"sh|-c|curl -b 'a=1; b=2' a.test":                        "sh|-c|curl -b '[removed]' a.test",
		"sh|-c|eval 'curl -u me:hunter2'":                        "sh|-c|eval 'curl -u me:[removed]'",
		"http|--auth|me:hunter2|--oauth2-bearer|12":              "http|--auth|me:[removed]|--oauth2-bearer|[removed]",
		"redis-cli|-a|hunter2|ping":                              "redis-cli|-a|[removed]|ping",
		"openssl|rsa|-passin|pass:abc":                           "openssl|rsa|-passin|pass:[removed]",
		"npm|config|set|//a.test/:_authToken|hunter2":            "npm|config|set|//a.test/:_authToken|[removed]",
		"sh|-c|curl -H \"Authorization: Bearer $TOKEN\"":         "",
		"curl|-H|Accept: text/html|-H|Cookie:|-b":                "",
		"git|commit|-m|auth: fix the login":                      "",
		"git|checkout|-b|a=b":                                    "",
		"vim|/run/key|true||":                                    "",
		"mkdir|-p|build":                                         "",
		"git|commit|-m|Fix the token parser":                     "",
	} {
		if want == "" {
			want = given
		}
		if got := strings.Join(withoutSecrets(strings.Split(given, "|"), known), "|"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestClaudeCodeIsAUsualReaderOnlyOnBedrock(t *testing.T) {
	bedrock := []string{"CLAUDE_CODE_USE_BEDROCK=1"}
	if !matchesAny(agentReaders(".aws/credentials", bedrock), "claude") {
		t.Error("its start would fire an alert")
	}
	if got := agentReaders(".aws/credentials", nil) + agentReaders(".ssh/id_rsa", bedrock); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestClassify(t *testing.T) {
	for name, want := range map[string]record.Target{
		".ssh/id_rsa": record.CredentialFile, ".aws/sso/cache/a.json": record.CredentialFile, ".npmrc": record.CredentialFile,
		".ssh": record.CredentialFolder, ".config/gh": record.CredentialFolder,
		".ssh/id_rsa.pub": "", ".ssh/known_hosts": "", ".aws/config": "", ".cargo": "", ".config": "", "app/.npmrc": "",
	} {
		if got, _ := classify(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestACoversNameSpellsItsPath(t *testing.T) {
	for _, hidden := range []string{"/a/.env", "/a-b/%2F%25/more-x", strings.Repeat("/long%", 600)} {
		found := node{kind: coverPrefix}
		for _, step := range strings.Split(CoverName(hidden, false, true), "/")[1:] {
			found, _ = coverNamed(found, step)
		}
		if found.kind != cover || found.path != hidden || !found.isClosed() {
			t.Errorf("%s became %+v", hidden, found)
		}
	}
}

func TestArgumentsAreBounded(t *testing.T) {
	const pointers, text = blockSize, 2*blockSize - 3 // the text crosses into the next block
	content := make([]byte, 3*blockSize)
	for i := range 3 {
		content[pointers+8*i] = text % 256
		content[pointers+8*i+1] = text / 256
	}
	copy(content[text:], "abcdef")
	m := &memory{read: func(block []byte, address uint64) (int, error) { return copy(block, content[address:]), nil }}
	if got := m.arguments(pointers, 8, 100); !slices.Equal(got, []string{"abcdef", "abcdef", "abcdef"}) {
		t.Error(got)
	}
	if got := m.arguments(pointers, 8, 10); !slices.Equal(got, []string{"abcdef", "abc", "..."}) {
		t.Error(got)
	}
}

func TestOnlyASureFailureGoesUnrecorded(t *testing.T) {
	proc, err := os.Open("/proc")
	if err != nil {
		t.Fatal(err)
	}
	defer proc.Close()
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"program": 0o700, "text": 0o600} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("/proc/self/fd/999", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	if !cannotRun(procDir{proc}, os.Getpid(), "cwd", "") || cannotRun(procDir{proc}, os.Getpid(), "fd/0", "") {
		t.Error("an empty name can run only with a descriptor")
	}
	for name, want := range map[string]bool{"program": false, "link": false, "text": true, "absent": true, "absent/program": true, "text/program": true} {
		if got := cannotRun(procDir{proc}, os.Getpid(), "cwd", filepath.Join(dir, name)); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
