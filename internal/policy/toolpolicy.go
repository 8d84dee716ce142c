package policy

import (
	"fmt"
	"slices"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/ruleset"
)

// ForTool returns the policy of a tool's box. It grants nothing that p does not, and keeps
// all of p's limits. The error names a grant of the tool's that p lacks.
func (p Policy) ForTool(name string) (Policy, error) {
	tool, err := p.Tool(name)
	if err != nil {
		return Policy{}, err
	}
	var own Policy
	if tool.Base != nil {
		own = *tool.Base
	}
	tool.Network.merge(ToolNetwork{Allow: own.Network.Allow, Deny: own.Network.Deny, HostPorts: own.Network.HostPorts})
	own.Models = Models{Egress: p.Models.Egress, Endpoints: p.endpointsFor(tool)}
	own.Network, err = p.networkFor(tool, own.Models.Endpoints)
	if err == nil {
		own.Credentials, err = p.credentialsFor(tool, own)
	}
	if err != nil {
		return Policy{}, fmt.Errorf("the tool %s cannot have more than the run: %w", name, err)
	}
	return own, nil
}

// endpointsFor returns the run's model endpoints that the tool can reach, so that their limits hold for it too.
func (p Policy) endpointsFor(tool Tool) []Endpoint {
	return slices.DeleteFunc(slices.Clone(p.Models.Endpoints), func(e Endpoint) bool {
		if e.IsLocal() {
			return !slices.Contains(tool.Network.HostPorts, e.Host.Port())
		}
		return !slices.ContainsFunc(tool.Network.Allow, func(rule ruleset.Rule) bool { return overlaps(rule.Pattern, e.Host) })
	})
}

func (p Policy) networkFor(tool Tool, endpoints []Endpoint) (Network, error) {
	run := p.rulesetConfig(false)
	network := Network{
		Deny:           uniteBy(run.Deny, tool.Network.Deny, ruleset.Pattern.String),
		HostPorts:      tool.Network.HostPorts,
		SyntheticRange: p.Network.SyntheticRange,
		UpstreamProxy:  p.Network.UpstreamProxy,
	}
	for _, port := range tool.Network.HostPorts {
		if !slices.Contains(run.HostPorts, port) {
			return Network{}, cure.With(fmt.Errorf("the run has no host port %d", port), "Add it to network.host_ports too")
		}
	}
	wanted := slices.Clone(tool.Network.Allow)
	for _, e := range (Models{Egress: p.Models.Egress, Endpoints: endpoints}).Permitted() {
		if !e.IsLocal() { // an endpoint allows its host by itself, so the run's limits for that host must come along
			wanted = append(wanted, ruleset.Rule{Pattern: e.Host})
		}
	}
	for _, rule := range wanted {
		granted, err := ruleWithin(run.Allow, rule)
		if err != nil {
			return Network{}, err
		}
		network.Allow = uniteBy(network.Allow, granted, DescribeRule)
	}
	return network, nil
}

// credentialsFor returns the run's credentials that the tool lists, each for those of its hosts
// that own allows. A registry's login serves downloads only, and comes with the tool's presets.
func (p Policy) credentialsFor(tool Tool, own Policy) ([]Credential, error) {
	if p.NoCredentials {
		return nil, nil
	}
	var credentials []Credential
	for _, c := range own.Credentials {
		isSameLogin := func(other Credential) bool {
			return other.Env == c.Env && other.From.Login != nil && other.From.Login.Secret == c.From.Login.Secret
		}
		if c.From.Login != nil && slices.ContainsFunc(p.Credentials, isSameLogin) && !slices.Contains(tool.Credentials, c.Env) {
			credentials = append(credentials, c)
		}
	}
	for _, name := range tool.Credentials {
		i := slices.IndexFunc(p.Credentials, func(c Credential) bool { return c.Env == name })
		if i < 0 {
			return nil, cure.With(fmt.Errorf("the run has no credential %s", name), "Add it to the policy's own `credentials` too")
		}
		c := p.Credentials[i]
		c.Hosts = slices.DeleteFunc(slices.Clone(c.Hosts), func(host ruleset.Pattern) bool {
			return own.checkCredentialHosts(Credential{Hosts: []ruleset.Pattern{host}}) != nil
		})
		if len(c.Hosts) == 0 {
			return nil, cure.With(fmt.Errorf("%s may be sent to %v, which the tool cannot reach", name, p.Credentials[i].Hosts),
				"Add a host to the tool's network.allow, or take the credential out of the tool")
		}
		credentials = append(credentials, c)
	}
	return credentials, nil
}

// resolveTools loads each tool's presets, and works out its files from the run's.
func (l *loader) resolveTools(run *Policy) error {
	for i := range run.Tools {
		var given Policy
		if run.Tools[i].Name == InstallTool && run.IsolatesInstalls() {
			given = run.forInstalls()
			given.Filesystem = l.toolchainGrants(*run)
			run.Notes = append(run.Notes, given.Notes...)
		}
		if err := l.resolveTool(&run.Tools[i], given, *run); err != nil {
			return fmt.Errorf("the tool %s: %w", run.Tools[i].Name, err)
		}
	}
	return nil
}

func (l *loader) resolveTool(tool *Tool, given, run Policy) error {
	base, err := l.toolPresets(tool.Presets, run)
	if err != nil {
		return err
	}
	base.Merge(given)
	base.Merge(tool.written())
	if !run.NoCredentials {
		base.allowLoginHosts()
	}
	network := Network{Allow: base.Network.Allow, Deny: base.Network.Deny, HostPorts: base.Network.HostPorts}
	for _, e := range base.Models.Endpoints {
		if e.IsLocal() {
			network.HostPorts = unite(network.HostPorts, []uint16{e.Host.Port()})
		} else {
			network.Allow = append(network.Allow, ruleset.Rule{Pattern: e.Host})
		}
	}
	files, err := l.filesWithin(run, base.Filesystem)
	// An agent's state and settings, the host's variables and devices stay with the run, whatever the tool's presets say.
	tool.Base = &Policy{
		Presets:       base.Presets,
		Network:       network,
		Filesystem:    files,
		Environment:   Environment{Set: base.Environment.Set},
		Credentials:   base.Credentials,
		NoCredentials: run.NoCredentials,
		HomeFiles:     base.HomeFiles,
		SystemFiles:   base.SystemFiles,
		Caches:        base.Caches,
	}
	return err
}

func (l *loader) toolPresets(names []string, run Policy) (Policy, error) {
	var presets presetSet
	if err := presets.find(l.Dirs, names, ""); err != nil {
		return Policy{}, err
	}
	if err := presets.checkOutOfReach(append(l.TaskWritten(run), l.workTrees()...)); err != nil {
		return Policy{}, err
	}
	builtIn := builtInPresets{byName: make(map[string]*Policy)}
	if err := builtIn.load(l.Sources, presets.builtIn, append(l.Writable(run), l.workTrees()...)); err != nil {
		return Policy{}, err
	}
	var merged Policy
	for _, name := range builtIn.order {
		merged.Merge(*builtIn.byName[name])
	}
	for _, file := range presets.own {
		merged.Merge(l.policyOf(file))
	}
	return merged, nil
}

// filesWithin returns a tool's files: what it asks for, with all that the run hides or keeps from writes.
func (l *loader) filesWithin(run Policy, wanted Filesystem) (Filesystem, error) {
	files := Filesystem{Read: wanted.Read, Write: wanted.Write, Hide: unite(run.Filesystem.Hide, wanted.Hide)}
	writable := l.Writable(run)
	readable := slices.Clone(writable)
	for _, path := range run.Filesystem.Read {
		readable = append(readable, hostpath.Real(l.expand(path)))
	}
	for _, path := range wanted.Write {
		if !hostpath.WithinAny(hostpath.Real(l.expand(path)), writable) {
			return files, cure.With(fmt.Errorf("it cannot write to %s, since the run cannot", path), "Add that to filesystem.write too")
		}
	}
	for _, path := range wanted.Read {
		if !hostpath.WithinAny(hostpath.Real(l.expand(path)), readable) {
			return files, cure.With(fmt.Errorf("it cannot read %s, since the run cannot", path), "Add that to filesystem.read too")
		}
	}
	toolWritable := l.Writable(Policy{Filesystem: files})
	for _, path := range run.Filesystem.Read {
		frozen := hostpath.Real(l.expand(path))
		if !hostpath.WithinAny(frozen, writable) {
			continue
		}
		if hostpath.WithinAny(frozen, toolWritable) {
			files.Read = unite(files.Read, []string{path})
		}
		for _, write := range wanted.Write {
			if hostpath.Within(hostpath.Real(l.expand(write)), frozen) {
				return files, fmt.Errorf("it cannot write to %s, since the run's `read` names %s", write, path)
			}
		}
	}
	return files, nil
}
