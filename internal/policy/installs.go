package policy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/ruleset"
)

// InstallsPreset brings the tool InstallTool. Beside what it lists, that tool gets
// what the run's package presets have found, for downloading only.
const (
	InstallsPreset = "isolated-installs"
	InstallTool    = "install"
)

// Packages is what an install needs of one package preset.
type Packages struct {
	Registries []Registry
	// HostPorts are those of the mirrors on the user's localhost.
	HostPorts []uint16
	// Logins, Variables and HomeFiles name the preset's entries in the policy. A later source may have changed their values.
	Logins, Variables, HomeFiles []string
}

// Registry is a server that a package preset allows.
type Registry struct {
	Pattern ruleset.Pattern
	// Requests are those that an install sends. Only their methods and paths count.
	Requests []ruleset.Rule
	// Obstacle says why Postern cannot read the requests, if it cannot.
	Obstacle string
}

// IsolatesInstalls reports whether the policy has InstallsPreset.
func (p Policy) IsolatesInstalls() bool { return slices.Contains(p.Presets, InstallsPreset) }

// leaveOutInstalls takes InstallsPreset out of what the files have written, unless the system's
// names it. An entry that only adds to InstallTool, and so has no commands, goes with it.
func (l *loader) leaveOutInstalls() {
	insists := func(file File) bool { return file.Path == l.System && file.Policy.IsolatesInstalls() }
	if slices.ContainsFunc(l.files, insists) {
		return
	}
	isAddition := func(t Tool) bool { return t.Name == InstallTool && len(t.Commands) == 0 }
	l.written.Tools = slices.DeleteFunc(slices.Clone(l.written.Tools), isAddition)
	l.written.Presets = slices.DeleteFunc(slices.Clone(l.written.Presets), func(name string) bool { return name == InstallsPreset })
}

// WithoutInstallTool takes out what the built-in InstallsPreset has brought, apart from its name, so that a tier can
// say what it does not apply. If the user has given InstallTool a command of their own, p stays as it is.
func (p Policy) WithoutInstallTool(builtIn Policy) Policy {
	tool, _ := p.Tool(InstallTool) // a tool that is absent has no commands
	brought, _ := builtIn.Tool(InstallTool)
	if len(unite(brought.Commands, tool.Commands)) > len(brought.Commands) {
		return p
	}
	notes := p.forInstalls().Notes
	p.Notes = slices.DeleteFunc(slices.Clone(p.Notes), func(note string) bool { return slices.Contains(notes, note) })
	p.Tools = slices.DeleteFunc(slices.Clone(p.Tools), func(t Tool) bool { return t.Name == InstallTool })
	p.Environment.Set = maps.Clone(p.Environment.Set)
	maps.DeleteFunc(p.Environment.Set, func(name, value string) bool {
		set, isSet := builtIn.Environment.Set[name]
		return isSet && set == value
	})
	return p
}

// checkInstallsLeftOut fails if --no-isolated-installs has not had its effect.
func (s Sources) checkInstallsLeftOut(merged Policy) error {
	if !s.Flags.NoIsolatedInstalls || !merged.IsolatesInstalls() {
		return nil
	}
	return cure.With(fmt.Errorf("--no-isolated-installs cannot leave %s out, since --preset, another preset or %s names it", InstallsPreset, SystemFile),
		"Remove it there")
}

// forInstalls returns what InstallTool gets of the run's. Its notes say where that is more than downloads.
func (p Policy) forInstalls() Policy {
	own := Policy{Environment: Environment{Set: make(Variables)}, HomeFiles: make(map[string][]byte)}
	if len(p.Packages) == 0 {
		own.Notes = []string{InstallsPreset + " lets installs reach only the registries of the presets npm, pnpm, yarn, pip, uv, cargo and go, and the run has none of those"}
	}
	rules := p.AllowRules()
	for _, packages := range p.Packages {
		for _, registry := range packages.Registries {
			own.allowDownloads(rules, registry)
		}
		for _, port := range packages.HostPorts {
			own.Network.HostPorts = append(own.Network.HostPorts, port)
			own.noteUnlimited(fmt.Sprint("localhost:", port), "Postern does not read requests to your localhost")
		}
		for _, c := range p.Credentials {
			if slices.Contains(packages.Logins, c.Env) {
				own.Credentials = mergeCredentials(own.Credentials, []Credential{c})
			}
		}
		for _, name := range packages.Variables {
			if value, isSet := p.Environment.Set[name]; isSet {
				own.Environment.Set[name] = value
			}
		}
		for _, name := range packages.HomeFiles {
			own.HomeFiles[name] = p.HomeFiles[name]
		}
	}
	return own
}

// toolchainGrants returns those of the run's grants that hold a folder of PATH, since a package manager
// may be installed there. A grant of the whole home is more than a toolchain.
func (s Sources) toolchainGrants(run Policy) Filesystem {
	folders := filepath.SplitList(cmp.Or(run.Environment.Set["PATH"], os.Getenv("PATH")))
	isOther := func(grant string) bool {
		granted := hostpath.Real(s.expand(grant))
		isInside := func(folder string) bool {
			return filepath.IsAbs(folder) && hostpath.Within(hostpath.Real(folder), granted)
		}
		return hostpath.Within(hostpath.Real(s.Dirs.Home), granted) || !slices.ContainsFunc(folders, isInside)
	}
	return Filesystem{
		Read:  slices.DeleteFunc(slices.Clone(run.Filesystem.Read), isOther),
		Write: slices.DeleteFunc(slices.Clone(run.Filesystem.Write), isOther),
	}
}

// allowDownloads allows as many of a registry's requests as the run's rules do.
func (p *Policy) allowDownloads(run []ruleset.Rule, registry Registry) {
	terms, _ := ruleWithin(run, ruleset.Rule{Pattern: registry.Pattern}) // a host that the run lacks has no terms
	obstacle := registry.Obstacle
	if slices.ContainsFunc(terms, func(term ruleset.Rule) bool { return term.Protocol == event.TCP }) {
		obstacle = "a rule has it relayed unread"
	}
	if obstacle != "" && !slices.ContainsFunc(terms, narrows) {
		p.Network.Allow = append(p.Network.Allow, terms...)
		p.noteUnlimited(registry.Pattern.String(), obstacle)
		return
	}
	for _, term := range terms {
		for _, request := range registry.Requests {
			p.Network.Allow = append(p.Network.Allow, rulesWithin(run, limitedTo(term, request))...)
		}
	}
}

// limitedTo returns a rule for those of term's requests that are like request, or none. The
// result goes beyond term if both have paths, so the caller must check it against the run.
func limitedTo(term, request ruleset.Rule) []ruleset.Rule {
	rule := ruleset.Rule{Pattern: term.Pattern, Addresses: term.Addresses, FollowRedirects: term.FollowRedirects}
	rule.Methods = request.Methods
	if len(term.Methods) > 0 {
		rule.Methods = shared(request.Methods, term.Methods, func(a, b string) bool { return a == b })
	}
	rule.Paths = request.Paths
	if len(request.Paths) == 0 {
		rule.Paths = term.Paths
	}
	if len(rule.Methods) == 0 {
		return nil
	}
	return []ruleset.Rule{rule}
}

func (p *Policy) noteUnlimited(registry, reason string) {
	p.Notes = unite(p.Notes, []string{fmt.Sprintf("an install can also upload to %s, because %s", registry, reason)})
}
