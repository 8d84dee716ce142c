package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern/postern/ruleset"
)

// withPackagePresets gives the presets `open` and `sealed` a registry each. Postern cannot read the second one's requests.
func withPackagePresets(name string, _ []string) (Policy, error) {
	if name == InstallsPreset {
		return Parse(name, []byte("tools: {name: install, commands: pm install}"))
	}
	p, err := Parse(name, []byte("{network: {allow: "+name+".test}, environment: {set: {INDEX: preset}}}"))
	registry := Registry{
		Pattern:  p.Network.Allow[0].Pattern,
		Requests: []ruleset.Rule{{Methods: []string{"GET", "HEAD"}}, {Methods: []string{"POST"}, Paths: []string{"/audit"}}},
	}
	if name == "sealed" {
		registry.Obstacle = "it is sealed"
	}
	p.Packages = []Packages{{Registries: []Registry{registry}, Variables: []string{"INDEX"}}}
	return p, err
}

func TestAnInstallGetsTheDownloadsThatTheRunHas(t *testing.T) {
	const open = "presets: [isolated-installs, open], "
	const downloads = "open.test, methods [GET HEAD]; open.test, methods [POST], paths [/audit]"
	for text, want := range map[string]struct{ rules, note, index string }{
		open + "network: {allow: other.test}":                                               {downloads, "", "preset"},
		open + "environment: {set: {INDEX: mine}}":                                          {downloads, "", "mine"},
		open + "network: {allow: {host: open.test, methods: [GET, PUT]}}":                   {"open.test, methods [GET]", "", "preset"},
		open + "network: {allow: {host: open.test, methods: PUT}}":                          {"", "", "preset"},
		open + "network: {allow: {host: open.test, paths: /a/*}}":                           {"open.test, methods [GET HEAD], paths [/a/*]", "", "preset"},
		open + "network: {allow: {host: open.test, protocol: tcp}}":                         {"open.test; open.test, protocol tcp", "upload to open.test", "preset"},
		"presets: [isolated-installs, sealed]":                                              {"sealed.test", "because it is sealed", "preset"},
		"presets: isolated-installs, network: {allow: open.test}":                           {"", "the run has none", ""},
		"presets: open, tools: {name: install, commands: pm install}":                       {"", "", ""},
		open + "network: {allow: b.test}, tools: {name: install, network: {allow: b.test}}": {"b.test; " + downloads, "", "preset"},
	} {
		s := newSources(t)
		s.Preset = withPackagePresets
		write(t, UserFile(s.Dirs), "{"+text+"}")
		run, err := Load(s)
		must(t, err)
		tool, err := run.ForTool(InstallTool)
		must(t, err)
		var rules []string
		for _, rule := range tool.Network.Allow {
			rules = append(rules, DescribeRule(rule))
		}
		if got := strings.Join(rules, "; "); got != want.rules {
			t.Errorf("%s:\ngot  %s\nwant %s", text, got, want.rules)
		}
		if notes := strings.Join(run.Notes, "\n"); !strings.Contains(notes, want.note) || want.note == "" && notes != "" {
			t.Errorf("%s: the notes are %q, want %q", text, notes, want.note)
		}
		if got := tool.Environment.Set["INDEX"]; got != want.index {
			t.Errorf("%s: INDEX is %q, want %q", text, got, want.index)
		}
	}
}

func TestAnInstallGetsOnlyTheGrantsThatHoldAToolchain(t *testing.T) {
	s := newSources(t)
	s.Preset = withPackagePresets
	t.Setenv("PATH", s.Dirs.Home+"/sdk/bin:"+s.Dirs.Home+"/global/bin:.")
	write(t, UserFile(s.Dirs), "{presets: [isolated-installs, open], filesystem: {read: [~/, ~/sdk, ~/data], write: [~/global, ~/out]}}")
	run, err := Load(s)
	must(t, err)
	tool, err := run.ForTool(InstallTool)
	must(t, err)
	if got := fmt.Sprint(tool.Filesystem.Read, tool.Filesystem.Write); got != "[~/sdk] [~/global]" {
		t.Errorf("got %s", got)
	}
}

func TestAFlagLeavesOutIsolatedInstalls(t *testing.T) {
	const isolated = "presets: [isolated-installs, open]"
	s := newSources(t)
	s.Preset = withPackagePresets
	s.Flags.NoIsolatedInstalls = true
	write(t, UserFile(s.Dirs), isolated+"\ntools: {name: install, network: {allow: open.test}}") // as `suggest` writes it
	trust(t, s, s.put(t, isolated))
	run, err := Load(s)
	must(t, err)
	if len(run.Tools) > 0 || fmt.Sprint(run.Presets) != "[open]" {
		t.Errorf("the run has the presets %q and %d tools", run.Presets, len(run.Tools))
	}

	write(t, UserPresetDir(s.Dirs)+"/mine.yaml", isolated)
	byFlag, byPreset, bySystem := s, s, s
	byFlag.Flags.Presets = []string{InstallsPreset}
	byPreset.Flags.Presets = []string{"mine"}
	bySystem.System = t.TempDir() + "/policy.yaml"
	write(t, bySystem.System, isolated)
	for name, sources := range map[string]Sources{"--preset": byFlag, "a preset": byPreset, "the system": bySystem} {
		if _, err := Load(sources); err == nil || !strings.Contains(err.Error(), "cannot leave isolated-installs out") {
			t.Errorf("when %s names it, got %v", name, err)
		}
	}
}
