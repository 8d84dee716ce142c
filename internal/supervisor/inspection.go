package supervisor

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/gateway/inspect/ca"
	"github.com/postern/postern/internal/gateway/inspect/credential"
	"github.com/postern/postern/internal/gateway/inspect/model"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// Inspection is what a session needs to look inside TLS. It is fixed at the start.
type Inspection struct {
	options     Options
	hosts       []ruleset.Pattern
	authority   *ca.Authority // nil if there is nothing to inspect
	credentials credential.Set
	// absent are the optional credentials that the host does not have.
	absent []policy.Credential
	models []*model.Guard
}

// Handout is what a task needs for inspection and credentials. None of it is secret.
type Handout struct {
	// Files go into one read-only folder, by name.
	Files map[string][]byte
	// Replace gives system files another content, and HomeFiles go to an empty home, by path.
	Replace, HomeFiles map[string][]byte
	// Env wins over every other source of variables.
	Env map[string]string
	// Hide lists host files that hold secrets.
	Hide []string
}

func newInspection(s *Session) (*Inspection, error) {
	in := &Inspection{options: s.Options}
	p := s.Policy
	for _, rule := range p.Network.Allow {
		if rule.Inspects() {
			in.hosts = append(in.hosts, rule.Pattern)
		}
	}
	for _, endpoint := range p.Models.Endpoints {
		if p.Models.Permits(endpoint) {
			in.hosts, in.models = append(in.hosts, endpoint.Host), append(in.models, model.NewGuard(endpoint))
		}
	}
	for _, c := range p.Credentials {
		if err := in.addCredential(c); err != nil {
			return nil, err
		}
	}
	if len(in.hosts) == 0 {
		return in, nil
	}
	slices.SortFunc(in.hosts, func(a, b ruleset.Pattern) int { return strings.Compare(a.String(), b.String()) })
	in.hosts = slices.Compact(in.hosts)
	var err error
	in.authority, err = ca.New(in.hosts)
	return in, err
}

func (in *Inspection) addCredential(c policy.Credential) error {
	o := in.options
	loaded, err := credential.Load(c, o.Dirs.Home, policy.Sources{Dirs: o.Dirs, Workspace: o.Workspace}.Writable(o.Policy))
	if c.Optional && errors.Is(err, credential.ErrAbsent) {
		in.absent = append(in.absent, c)
		return nil
	}
	if err != nil {
		return err
	}
	exposed := slices.AppendSeq(slices.Clone(os.Args), maps.Values(o.Policy.Environment.Set))
	for _, name := range o.Policy.Environment.Pass {
		if name != c.Env { // that one gets the placeholder
			exposed = append(exposed, os.Getenv(name))
		}
	}
	if slices.ContainsFunc(exposed, loaded.IsIn) {
		return cure.With(fmt.Errorf("credential %s: its secret is also on the command line or in a variable that the task would get", c.Env),
			"Let the task read $%[1]s itself, as in sh -c '... $%[1]s' with single quotes", c.Env)
	}
	in.credentials, in.hosts = append(in.credentials, loaded), append(in.hosts, c.Hosts...)
	return nil
}

// Handout returns the files and variables for a task that sees Files in dir.
func (in *Inspection) Handout(dir string) (Handout, error) {
	if in.authority == nil {
		return Handout{}, nil
	}
	trust, err := in.authority.Trust(dir)
	if err != nil {
		return Handout{}, err
	}
	h := Handout{Files: trust.Files, Replace: trust.Replace, Env: trust.Env, HomeFiles: make(map[string][]byte)}
	for path, content := range trust.HomeFiles {
		h.HomeFiles[filepath.Join(hostpath.Real(in.options.Dirs.Home), path)] = content
	}
	const java = "JAVA_TOOL_OPTIONS"
	asked := in.options.Policy.Environment
	if slices.Contains(asked.Pass, java) && asked.Set[java] == "" {
		h.Env[java] += " " + os.Getenv(java)
	}
	h.Env[java] = strings.TrimSpace(h.Env[java] + " " + asked.Set[java])
	for _, c := range in.credentials {
		for path, content := range c.SystemFiles {
			if _, err := os.Lstat(path); err != nil { // an administrator's own stays
				h.Replace[path] = content
			}
		}
		if h.Env[c.Env] = c.Placeholder; c.File != "" {
			h.Hide = append(h.Hide, c.File)
		}
	}
	return h, nil
}

func (in *Inspection) configure(config *proxy.Config) {
	if in.authority == nil {
		return
	}
	config.Inspection = proxy.Inspection{
		Certificate: in.authority.Certificate,
		Opens:       func(t ruleset.Target) bool { return in.guardOf(t) != nil || len(in.credentials.For(t)) > 0 },
		Reword: func(x *proxy.Exchange, status int, text string) (int, []byte) {
			if guard := in.guardOf(x.Target); guard != nil {
				return guard.Reword(x, status, text)
			}
			return status, nil
		},
	}
	for _, guard := range in.models {
		config.Inspection.Filters = append(config.Inspection.Filters, guard.Filter)
	}
	// Last, so that no other filter ever has a secret in hand.
	config.Inspection.Filters = append(config.Inspection.Filters, in.credentials.Filter)
}

func (in *Inspection) guardOf(t ruleset.Target) *model.Guard {
	for _, guard := range in.models {
		if guard.Covers(t) {
			return guard
		}
	}
	return nil
}
