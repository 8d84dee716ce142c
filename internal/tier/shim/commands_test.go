package shim

import (
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/policy"
)

func TestWhichToolACallBelongsTo(t *testing.T) {
	commands := CommandsOf([]policy.Tool{
		{Name: "install", Commands: []string{"npm install", "pip install", "yarn install", "cargo build", "go mod download"}},
		{Name: "go", Commands: []string{"go"}},
		{Name: "listed", Commands: []string{"npm add"}},
	})
	for call, want := range map[string]string{
		"npm install left-pad":                "install",
		"npm i":                               "install",
		"npm add x":                           "listed",
		"npm --prefix app install":            "install",
		"npm --silent install":                "install",
		"npm --prefix=app run install":        "",
		"npm run install":                     "",
		"npm -s run install":                  "",
		"yarn workspace app install":          "install",
		"yarn workspace install build":        "",
		"npm":                                 "",
		"npx install":                         "",
		"pip3.12 install x":                   "install",
		"python -m pip install x":             "install",
		"python3.13 -W ignore -Impip install": "install",
		"python3 script.py -m pip install":    "",
		"python3 -c pass -m pip install":      "",
		"python3 -m pip list":                 "",
		"yarn":                                "install",
		"yarn --cwd app --frozen-lockfile":    "install",
		"yarn -s build":                       "",
		"yarn --version":                      "",
		"cargo +nightly b":                    "install",
		"go mod download":                     "install",
		"go mod tidy":                         "go",
	} {
		words := strings.Fields(call)
		if got := commands.Match(words[0], words[1:]); got != want {
			t.Errorf("%q goes to %q, not %q", call, got, want)
		}
	}
}

func TestPathsIn(t *testing.T) {
	for text, want := range map[string][]string{
		"--target=/tmp/out/":    {"/tmp/out"},
		"-o/tmp/out":            {"/tmp/out"},
		"x@file:///tmp/a.tgz":   {"/tmp/a.tgz"},
		"/tmp/a b":              {"/tmp/a b", "/tmp/a"},
		"lib:/tmp/a:/tmp/b":     {"/tmp/a", "/tmp/b"},
		"https://example.com/a": nil,
		"tmp/a":                 nil,
	} {
		if got := PathsIn(text); !slices.Equal(got, want) {
			t.Errorf("%q names %q, not %q", text, got, want)
		}
	}
}
