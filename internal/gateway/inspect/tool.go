package inspect

import (
	"slices"

	"github.com/postern/postern/internal/gateway/inspect/ca"
	"github.com/postern/postern/internal/gateway/inspect/credential"
	"github.com/postern/postern/internal/gateway/inspect/forge"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/ruleset"
)

// ForTools returns the Inspection from which each of the tools' is made with Narrow. Its authority
// covers all their hosts, since a tool that another tool starts may get that one's terms for a host.
// It covers the run's too, which the user may allow a tool while it runs.
func (in *Inspection) ForTools(policies []policy.Policy) (*Inspection, error) {
	tools := *in
	tools.authority = nil
	tools.hosts = slices.Clone(in.hosts)
	for _, p := range policies {
		for _, host := range in.Narrow(p).hosts {
			if !slices.Contains(tools.hosts, host) {
				tools.hosts = append(tools.hosts, host)
			}
		}
	}
	if len(tools.hosts) == 0 {
		return &tools, nil
	}
	var err error
	tools.authority, err = ca.New(tools.hosts)
	return &tools, err
}

// Narrow returns the Inspection for a policy that grants a part of this one's. It holds only that policy's
// credentials, and reads none again. The budgets of the models are shared. It needs no Close of its own.
func (in *Inspection) Narrow(p policy.Policy) *Inspection {
	narrow := &Inspection{authority: in.authority, logins: in.logins, models: in.models, Roots: in.Roots, policy: p, home: in.home}
	narrow.outer = forge.RulesOf(in.policy.Network.Allow)
	for _, rule := range p.Network.Allow {
		if rule.Inspects() {
			narrow.addHosts(rule.Pattern)
		}
	}
	for _, endpoint := range p.Models.Permitted() {
		narrow.addHosts(endpoint.Host)
	}
	for _, wanted := range p.Credentials {
		i := slices.IndexFunc(in.credentials, func(c credential.Credential) bool { return c.Env == wanted.Env })
		if i < 0 {
			continue // it is optional, and the host does not have it
		}
		held := in.credentials[i]
		held.Hosts = wanted.Hosts
		narrow.credentials = append(narrow.credentials, held)
		narrow.addHosts(held.Hosts...)
	}
	return narrow
}

func (in *Inspection) addHosts(hosts ...ruleset.Pattern) {
	for _, host := range hosts {
		if !slices.Contains(in.hosts, host) {
			in.hosts = append(in.hosts, host)
		}
	}
}

// Placeholders returns the placeholder of each credential that is held, by the credential's name.
func (in *Inspection) Placeholders() map[string]string {
	placeholders := make(map[string]string)
	for _, c := range in.credentials {
		placeholders[c.Env] = c.Placeholder
	}
	return placeholders
}
