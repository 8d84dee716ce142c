// Package registries brings the package presets into a pod.
//
// Such a preset asks the user's own tool for its registries, and a pod's gateway has no such tool.
// So the injector asks, and the answers travel with the policy. They hold no secret.
package registries

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/gateway/inspect/credential"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
	"github.com/postern/postern/internal/policy/preset/packages"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/ruleset"
)

const version = 1

// Answers are what each package preset found. Manifests hold their JSON, of which testdata has a sample.
type Answers struct {
	V       int               `json:"v"`
	Presets map[string]answer `json:"presets"`
}

type answer struct {
	Allow []ruleset.Rule `json:"allow"`
	// Variables are no policy.Variables, whose JSON has no values.
	Variables map[string]string `json:"variables,omitempty"`
	// Files are the tool's settings, by their path from a home folder.
	Files  map[string]string `json:"files,omitempty"`
	Logins []login           `json:"logins,omitempty"`
}

// login is a policy.Login without its secret.
type login struct {
	Env   string            `json:"env"`
	Hosts []ruleset.Pattern `json:"hosts"`
	File  string            `json:"file"`
	Lines string            `json:"lines"`
	Rules []ruleset.Rule    `json:"rules,omitempty"`
}

// place is where a file of a tool's settings is in the handout, and the variable that leads the tool there.
type place struct{ name, variable, value string }

// placeOf reports false for a file that a pod does not get. Nobody knows a task's home folder, so a
// pod gets only the files that a variable can name. A project's own settings still win over each of them.
func placeOf(file string) (place, bool) {
	switch file {
	case ".npmrc":
		return place{"npmrc", "NPM_CONFIG_GLOBALCONFIG", kube.HandoutDir + "/npmrc"}, true
	case ".netrc":
		return place{"netrc", "NETRC", kube.HandoutDir + "/netrc"}, true
	case ".config/uv/uv.toml": // With UV_CONFIG_FILE, uv would ignore the project's settings.
		return place{"uv/uv.toml", "XDG_CONFIG_DIRS", kube.HandoutDir + ":/etc/xdg"}, true
	}
	return place{}, false
}

// HandoutName returns the path of a home's file within the handout, or "" if a pod does not get it.
func HandoutName(file string) string {
	p, _ := placeOf(file)
	return p.name
}

// SecretKey returns the key of a Secret that holds a login's token or password: the registry's host.
func SecretKey(c policy.Credential) string {
	host, _, _ := strings.Cut(c.Hosts[0].String(), ":")
	return host
}

// IsPreset reports whether a preset needs an answer.
func IsPreset(name string) bool { return packages.IsTool(strings.TrimSuffix(name, "-download")) }

// Ask returns the JSON of the Answers for the package presets among names, or "" if there is none, and notes
// for the user. It runs no program from the writable folders.
func Ask(names, writable []string, withLogins bool) (text string, notes []string, err error) {
	answers := Answers{V: version, Presets: make(map[string]answer)}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !IsPreset(name) {
			continue
		}
		found, err := preset.Load(name, writable)
		if err != nil {
			return "", nil, cure.With(err, "Or run `postern kube policy` on a machine where the tool works, and keep its output")
		}
		if !withLogins {
			found.Credentials = nil
		}
		if obstacle := obstacleIn(found); obstacle != "" {
			return "", nil, cure.With(fmt.Errorf("the %s preset finds %s", name, obstacle),
				"Set the tool to another registry for this command, or leave the preset out and use --allow")
		}
		answers.Presets[name] = answerFrom(found)
		notes = append(notes, describe(name, found)...)
	}
	if len(answers.Presets) == 0 {
		return "", nil, nil
	}
	encoded, err := json.Marshal(answers)
	return string(encoded), notes, err
}

func answerFrom(found policy.Policy) answer {
	a := answer{Allow: found.Network.Allow, Variables: found.Environment.Set, Files: make(map[string]string)}
	for file, content := range found.HomeFiles {
		if HandoutName(file) != "" {
			a.Files[file] = string(content)
		}
	}
	for _, c := range found.Credentials {
		l := c.From.Login
		if HandoutName(l.File) != "" {
			lines := l.Lines(credential.FixedPlaceholder(c.Env))
			a.Logins = append(a.Logins, login{Env: c.Env, Hosts: c.Hosts, File: l.File, Lines: lines, Rules: l.Rules})
		}
	}
	return a
}

// describe says what a pod gets of a preset, and what it does not.
func describe(name string, found policy.Policy) []string {
	rules := slices.Clone(found.Network.Allow)
	for _, l := range answerFrom(found).Logins {
		rules = append(rules, l.Rules...)
	}
	var hosts []string
	for _, rule := range rules {
		hosts = append(hosts, rule.Pattern.String())
	}
	slices.Sort(hosts)
	notes := []string{fmt.Sprintf("the %s preset allows the registries that this machine uses: %s", name, strings.Join(slices.Compact(hosts), ", "))}
	for _, note := range found.Notes {
		notes = append(notes, strings.ReplaceAll(note, "the box", "the pod"))
	}
	for _, file := range slices.Sorted(maps.Keys(found.HomeFiles)) {
		isAboutCache := strings.HasPrefix(file, ".config/pnpm/")
		if HandoutName(file) == "" && !isAboutCache {
			notes = append(notes, fmt.Sprintf("the pod does not get your ~/%s; if that names a mirror, the image or the project must name it too", file))
		}
	}
	for _, c := range found.Credentials {
		note := "your login for %[1]s is not in the manifest; to use one, put its token or password into a Secret, under the key %[1]s"
		if HandoutName(c.From.Login.File) == "" {
			note = "the pod gets no login for %s from the " + name + " preset; for that, add an entry under `credentials`"
		}
		notes = append(notes, fmt.Sprintf(note, SecretKey(c)))
	}
	return slices.Compact(notes)
}

// Parse reads what Ask returned.
func Parse(text string) (Answers, error) {
	var answers Answers
	if text == "" {
		return answers, nil
	}
	err := json.Unmarshal([]byte(text), &answers)
	if err == nil && answers.V != version {
		err = fmt.Errorf("its version is %d, and this Postern reads %d", answers.V, version)
	}
	if err != nil {
		return Answers{}, cure.With(fmt.Errorf("cannot read the list of the package presets' registries: %w", err), askAgain)
	}
	return answers, nil
}

const askAgain = "Give the policy to `postern kube policy` or `postern kube inject` again, which ask your package tools"

// Preset returns a package preset for a pod. Its logins have no secret yet, and are optional.
func (answers Answers) Preset(name string) (policy.Policy, error) {
	a, isKnown := answers.Presets[name]
	if !isKnown {
		return policy.Policy{}, cure.With(fmt.Errorf("the pod has no list of the %s preset's registries", name), askAgain)
	}
	p := policy.Policy{HomeFiles: make(map[string][]byte)}
	p.Network.Allow = a.Allow
	p.Environment.Set = make(policy.Variables)
	maps.Copy(p.Environment.Set, a.Variables)
	for _, l := range a.Logins {
		if len(l.Hosts) == 0 {
			return policy.Policy{}, cure.With(fmt.Errorf("a login of the %s preset has no host", name), askAgain)
		}
		source := policy.Source{Login: &policy.Login{File: l.File, Lines: func(string) string { return l.Lines }, Rules: l.Rules}}
		p.Credentials = append(p.Credentials, policy.Credential{Env: l.Env, From: source, Hosts: l.Hosts, Optional: true})
		p.HomeFiles[l.File] = []byte{}
	}
	for file, content := range a.Files {
		p.HomeFiles[file] = []byte(content)
	}
	for file := range p.HomeFiles {
		if where, isHandedOut := placeOf(file); isHandedOut {
			p.Environment.Set[where.variable] = where.value
		}
	}
	return p, nil
}
