package secrettext

import (
	"strings"
	"testing"
)

func TestWithoutSecrets(t *testing.T) {
	known := InEnvironment([]string{"DB_PASSWORD=swordfish", "EMPTY_TOKEN=", "TOKEN_FILE=/run/key", "USE_TOKEN=true", "EDITOR=vim"})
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
		if got := strings.Join(CleanArguments(strings.Split(given, "|"), known), "|"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
