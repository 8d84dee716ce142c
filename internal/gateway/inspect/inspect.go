// Package inspect puts together what a run needs to look inside TLS: its
// certificate authority, its credentials and the rules of its model endpoints.
package inspect

import (
	"crypto/ecdsa"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/inspect/ca"
	"github.com/postern/postern/internal/gateway/inspect/credential"
	"github.com/postern/postern/internal/gateway/inspect/forge"
	"github.com/postern/postern/internal/gateway/inspect/login"
	"github.com/postern/postern/internal/gateway/inspect/model"
	"github.com/postern/postern/internal/gateway/inspect/roots"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// Host is what New needs to know about the machine and the command line.
type Host struct {
	Home string
	// Writable are the folders that the task can write to, from which no secret may come.
	Writable []string
	// Written adds those that any earlier task could write to. No certificate may come from them.
	Written []string
	// Args is Postern's command line, which the task gets a part of.
	Args []string
	// Getenv reads the variables that the policy passes to the task.
	Getenv func(name string) string
	// Pod is nil unless the task is a pod's.
	Pod *Pod
}

// Pod is for a task that got its variables before the run began, and that outlives the run.
// Its placeholders are the fixed ones, and it has an authority even if an optional secret is absent.
type Pod struct {
	// AuthorityKey is the same for each of the pod's runs.
	AuthorityKey *ecdsa.PrivateKey
	// Dial reaches the token services of the clouds.
	Dial login.Dial
}

// Inspection is fixed at the start of a run. A rule that is added later inspects nothing.
type Inspection struct {
	hosts       []ruleset.Pattern
	authority   *ca.Authority // nil if there is nothing to inspect
	credentials credential.Set
	logins      login.Set
	// absent are the optional credentials that the host does not have.
	absent []policy.Credential
	models []*model.Filter
	// outer holds the run's limits in a tool's Inspection, since the tool may be allowed one of those hosts later.
	outer forge.Rules

	// Roots are the authorities that the user trusts.
	Roots *roots.Roots

	policy policy.Policy // as the run starts
	home   string
	// javaOptions are the user's own, which the task gets after Postern's.
	javaOptions string
}

// New reads the policy's credentials, and makes an authority for the hosts that
// need one. Model requests are held in bodies while they are judged.
func New(p policy.Policy, host Host, bodies *model.Memory) (*Inspection, error) {
	in := &Inspection{
		Roots:       roots.Find(roots.Host{Root: "/", Home: host.Home, Writable: host.Written, Getenv: host.Getenv}),
		policy:      p,
		home:        host.Home,
		javaOptions: givenValue(p.Environment, javaVariable, host.Getenv),
	}
	for _, rule := range p.Network.Allow {
		if rule.Inspects() {
			in.hosts = append(in.hosts, rule.Pattern)
		}
	}
	for _, endpoint := range p.Models.Permitted() {
		in.hosts = append(in.hosts, endpoint.Host)
	}
	in.models = model.NewFilters(p, bodies)
	for _, c := range p.Credentials {
		if err := in.addCredential(c, p.Environment, host); err != nil {
			return nil, err
		}
	}
	expectsAuthority := host.Pod != nil && len(p.Credentials) > 0
	if len(in.hosts) == 0 && !expectsAuthority {
		return in, nil
	}
	slices.SortFunc(in.hosts, func(a, b ruleset.Pattern) int { return strings.Compare(a.String(), b.String()) })
	in.hosts = slices.Compact(in.hosts)
	authority, err := in.newAuthority(host.Pod)
	if err != nil {
		return nil, err
	}
	in.authority = authority
	return in, nil
}

func (in *Inspection) newAuthority(pod *Pod) (*ca.Authority, error) {
	if pod == nil {
		return ca.New(in.hosts)
	}
	// A secret that is absent now may be there for a later run, whose task still has this certificate.
	hosts := slices.Clone(in.hosts)
	for _, c := range in.absent {
		hosts = append(hosts, c.Hosts...)
	}
	return ca.NewWithKey(hosts, pod.AuthorityKey)
}

// givenValue returns what the policy gives the task for a variable, or "".
func givenValue(environment policy.Environment, name string, getenv func(string) string) string {
	if value := environment.Set[name]; value != "" {
		return value
	}
	if slices.Contains(environment.Pass, name) {
		return getenv(name)
	}
	return ""
}

func (in *Inspection) addCredential(c policy.Credential, environment policy.Environment, host Host) error {
	var dial login.Dial
	if host.Pod != nil {
		dial = host.Pod.Dial
	}
	client := login.NewClient(in.policy.Network.UpstreamProxy, in.Roots.Pool, dial)
	loaded, err := in.logins.Load(c, login.Host{Home: host.Home, Writable: slices.Concat(host.Writable, host.Written), Client: client})
	if c.Optional && errors.Is(err, credential.ErrAbsent) {
		in.absent = append(in.absent, c)
		return nil
	}
	if err != nil {
		return err
	}
	if host.Pod != nil {
		loaded = loaded.WithPlaceholder(login.FixedPlaceholder(c))
	}
	seenByTask := slices.AppendSeq(slices.Clone(host.Args), maps.Values(environment.Set))
	for _, name := range environment.Pass {
		if name != c.Env { // that one gets the placeholder
			seenByTask = append(seenByTask, host.Getenv(name))
		}
	}
	if slices.ContainsFunc(seenByTask, loaded.IsIn) {
		if c.From.Login != nil {
			return nil // the user gives the task this token on purpose, so it needs no placeholder
		}
		return cure.With(
			fmt.Errorf("credential %s: its secret is also on the command line or in a variable that the task would get", c.Env),
			"Let the task read $%[1]s itself, as in sh -c '... $%[1]s' with single quotes", c.Env)
	}
	in.credentials = append(in.credentials, loaded)
	in.hosts = append(in.hosts, c.Hosts...)
	return nil
}

// ForProxy returns the Inspection in the form that a proxy takes. rules returns the policy in force.
func (in *Inspection) ForProxy(rules func() *ruleset.Set) proxy.Inspection {
	if in.authority == nil {
		return proxy.Inspection{}
	}
	opens := func(target ruleset.Target) bool { return in.opens(target, rules()) }
	return proxy.Inspection{Certificate: in.authority.Certificate, Opens: opens, Filters: in.filters(), Reword: in.reword}
}

func (in *Inspection) filters() []proxy.Filter {
	filters := []proxy.Filter{in.outer.Filter, forge.RulesOf(in.policy.Network.Allow).Filter, in.markAudits}
	for _, endpoint := range in.models {
		filters = append(filters, endpoint.Apply)
	}
	// Credentials come last, so that no other filter ever has a secret in hand.
	return append(filters, model.EndingWithClient(in.logins.Filter(in.credentials)))
}

// markAudits keeps a package tool's audit, the only POST that a registry's login serves, from being reported as a write.
func (in *Inspection) markAudits(x *proxy.Exchange, next func() (*http.Response, error)) (*http.Response, error) {
	own := in.credentials.For(x.Target)
	canWrite := func(c credential.Credential) bool { return c.From.Login == nil }
	if len(own) > 0 && !slices.ContainsFunc(own, canWrite) && x.Request.Method == http.MethodPost && credential.IsDownload(x) {
		x.Operation = record.OperationQuery
	}
	return next()
}

// Notes are for the user, at the start.
func (in *Inspection) Notes(rules *ruleset.Set) []string {
	return slices.Concat(in.Roots.Notes, in.credentials.Notes(), in.unusedCredentialNotes(rules))
}

// ReportTo has failed refreshes of credentials recorded.
func (in *Inspection) ReportTo(events event.Sink) {
	in.credentials.ReportTo(events)
	in.logins.Events = events
}

// Close ends the refreshes that are under way.
func (in *Inspection) Close() { in.credentials.Close() }

func (in *Inspection) reword(x *proxy.Exchange, status int, text string) (int, []byte) {
	if endpoint := in.modelAt(x.Target); endpoint != nil {
		return endpoint.Reword(x, status, text)
	}
	own := forge.RulesOf(in.policy.Network.Allow)
	return forge.Rules{GraphQL: slices.Concat(own.GraphQL, in.outer.GraphQL)}.Reword(x, status, text)
}

func (in *Inspection) modelAt(target ruleset.Target) *model.Filter {
	for _, endpoint := range in.models {
		if endpoint.Covers(target) {
			return endpoint
		}
	}
	return nil
}

// Hosts returns the hosts whose requests are judged one by one. allowed are the rules in force, from which a fallback may have gone.
func (in *Inspection) Hosts(allowed []ruleset.Rule) []ruleset.Pattern {
	return slices.DeleteFunc(slices.Clone(in.hosts), func(host ruleset.Pattern) bool {
		isFallback := func(rule ruleset.Rule) bool { return rule.Fallback && rule.Pattern == host }
		return slices.ContainsFunc(in.policy.Network.Allow, isFallback) && !slices.ContainsFunc(allowed, isFallback)
	})
}

// Credentials returns the credentials that Postern holds for the task, and the
// optional ones that the host does not have.
func (in *Inspection) Credentials() (held, absent []policy.Credential) {
	for _, c := range in.credentials {
		held = append(held, c.Credential)
	}
	return held, in.absent
}
