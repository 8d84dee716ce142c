package supervisor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/ruleset"
)

// layers are the rows of `status` about inspection, credentials and models.
func (in *Inspection) layers() []record.Layer {
	var layers []record.Layer
	if in.authority != nil {
		layers = append(layers, record.Layer{Name: "inspection", Enforced: true, Detail: "each request is judged for " + list(in.hosts)})
	}
	var held []ruleset.Pattern
	for _, c := range in.credentials {
		held = append(held, c.Hosts...)
		layers = append(layers, record.Layer{Name: "credential", Enforced: true, Detail: fmt.Sprintf("%s is a placeholder; its secret goes only to %s", c.Env, list(c.Hosts))})
	}
	for _, c := range in.absent {
		if !slices.Contains(held, c.Hosts[0]) {
			held = append(held, c.Hosts...)
			layers = append(layers, record.Layer{Name: "credential", Detail: fmt.Sprintf("no %s on the host, so the box holds the credential for %s, and any account's is accepted", c.Env, list(c.Hosts))})
		}
	}
	return append(layers, in.egressLayer())
}

// egressLayer says in a line where source code could go.
func (in *Inspection) egressLayer() record.Layer {
	p := in.options.Policy
	var models, others []string
	for _, guard := range in.models {
		models = append(models, guard.Host.String())
	}
	for _, rule := range p.Network.Allow {
		others = append(others, rule.Pattern.String())
	}
	for _, port := range p.Network.HostPorts {
		others = append(others, fmt.Sprintf("%s:%d", ruleset.HostName, port))
	}
	others = slices.DeleteFunc(slices.Compact(others), func(host string) bool { return slices.Contains(models, host) })
	if rules, err := p.Ruleset(false); err == nil {
		denied := func(host string) bool { return isDenied(rules, host) }
		models, others = slices.DeleteFunc(models, denied), slices.DeleteFunc(others, denied)
	}
	var places []string
	if len(models) > 0 {
		places = append(places, "the models at "+list(models))
	}
	if in.options.Audit {
		places = append(places, "any public host, under --audit")
	} else if len(others) > 0 {
		places = append(places, "the allowed hosts "+list(others))
	}
	var published []string
	for _, port := range p.Network.Publish {
		published = append(published, fmt.Sprint(port.Host))
	}
	if len(published) > 0 {
		places = append(places, "whoever connects to the published ports "+list(published))
	}
	detail := "source code can go nowhere"
	if len(places) > 0 {
		detail = "source code could go to " + strings.Join(places, ", and to ")
	}
	if egress := p.Models.Egress; egress == policy.EgressLocal || egress == policy.EgressNone {
		detail += fmt.Sprintf("; known model hosts are refused (models.egress: %s)", egress)
	}
	return record.Layer{Name: "egress", Enforced: !in.options.Audit, Detail: detail}
}

// isDenied reports whether deny rules leave nothing of a pattern. A wildcard or range counts as open.
func isDenied(rules *ruleset.Set, pattern string) bool {
	return !slices.ContainsFunc([]uint16{80, 443}, func(defaultPort uint16) bool {
		target, err := ruleset.ParseTarget(pattern, defaultPort)
		return err != nil || rules.Connect(target).Reason != event.DenyRule
	})
}

func list[T string | ruleset.Pattern](items []T) string {
	const maxListed = 8
	var words []string
	for _, item := range items[:min(len(items), maxListed)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(items) > maxListed {
		words = append(words, fmt.Sprintf("%d more", len(items)-maxListed))
	}
	return strings.Join(words, ", ")
}
