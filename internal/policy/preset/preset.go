// Package preset holds the named pieces of policy that ship with Postern.
//
// A preset is a policy file in data/. Its first line is a comment that sums it
// up, and the comment lines that follow explain it. A package preset also has
// a finder, which adds the registries that the user's own tool uses.
package preset

import (
	"embed"
	"fmt"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/xdg"
)

//go:embed data/*.yaml
var data embed.FS

// finder adds the registries that one of the user's tools is set to use.
type finder func(user, *registries) error

// finderFor returns nil for a preset that is not a package tool's.
func finderFor(tool string) finder {
	switch tool {
	case "apt":
		return findApt
	case "cargo":
		return findCargo
	case "go":
		return findGo
	case "npm":
		return findNpm
	case "pip":
		return findPip
	}
	return nil
}

// Names lists the presets, sorted.
func Names() []string {
	entries, _ := data.ReadDir("data") // embedded, so it is there
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	return names
}

// Description is a preset in words.
type Description struct {
	// Summary is one line; Details is any number of them.
	Summary, Details string
}

// Describe explains a preset, without running any tool.
func Describe(name string) (Description, error) {
	text, err := read(name)
	var comment strings.Builder
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "#") {
			break
		}
		comment.WriteString(strings.TrimPrefix(line[1:], " "))
	}
	summary, details, _ := strings.Cut(comment.String(), "\n")
	return Description{Summary: summary, Details: strings.TrimSpace(details)}, err
}

// Load returns what a preset adds. It runs no program, and reads no
// configuration, from the writable folders.
func Load(name string, writable []string) (policy.Policy, error) {
	text, err := read(name)
	if err != nil {
		return policy.Policy{}, err
	}
	p, err := policy.Parse("preset "+name, text)
	if name == "codex" {
		configureCodex(&p)
	}
	tool, downloadOnly := strings.CutSuffix(name, downloadSuffix)
	find := finderFor(tool)
	if err != nil || find == nil {
		return p, err
	}
	dirs, err := xdg.Find()
	if err != nil {
		return policy.Policy{}, err
	}
	var found registries
	if err := found.fill(find, user{home: dirs.Home, writable: writable}); err != nil {
		return policy.Policy{}, cure.With(fmt.Errorf("the %s preset cannot tell which hosts you use: %w", name, err),
			"Leave the preset out and run once with --audit; `postern suggest` then prints the hosts")
	}
	if downloadOnly {
		err = limitToDownloads(name, &found.policy)
	}
	p.Merge(found.policy)
	return p, err
}

func read(name string) ([]byte, error) {
	text, err := data.ReadFile("data/" + name + ".yaml")
	if err == nil {
		return text, nil
	}
	if closest := policy.Closest(name, Names()); closest != "" {
		return nil, cure.With(fmt.Errorf("there is no preset %.60q; did you mean %q?", name, closest),
			"`postern presets` lists them")
	}
	return nil, cure.With(fmt.Errorf("there is no preset %.60q", name),
		"The presets are %s", strings.Join(Names(), ", "))
}
