package session

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/ruleset"
)

// layers returns the rows of `status`: the Site's, and then those that every run has.
func (e enforcement) layers(rules *ruleset.Set) []record.Layer {
	layers := append(slices.Clone(e.siteLayers), e.allowlistLayer())
	if saved := e.policy.Saved().InForce; len(saved) > 0 {
		detail := "from `postern allow --save`: " + listUpTo(len(saved), saved)
		layers = append(layers, record.Layer{Name: "saved rules", Enforced: true, Detail: detail})
	}
	if hosts := e.inspection.Hosts(e.policy.Network.Allow); len(hosts) > 0 {
		layers = append(layers, record.Layer{Name: "inspection", Enforced: true, Detail: "each request is judged for " + list(hosts)})
	}
	if raw := e.inspection.RawPorts(e.policy.Network.Allow, rules); len(raw) > 0 {
		detail := "any protocol passes to " + list(raw) + "; no credential, and no rule for methods, paths or models, applies there"
		layers = append(layers, record.Layer{Name: "raw ports", Enforced: true, Detail: detail})
	}
	layers = append(layers, e.credentialLayers()...)
	layers = append(layers, e.pushLayers(rules)...)
	layers = append(layers, e.toolLayers()...)
	layers = append(layers, e.egressLayer(rules))
	if sources := e.inspection.Roots.Sources; len(sources) > 0 {
		layers = append(layers, record.Layer{Name: "certificates", Enforced: true, Detail: "the system's, and those of " + list(sources)})
	}
	if summary := e.proxies.Summary; summary != "" {
		detail := summary + "; a proxy resolves names itself, so the address check covers only what this host can resolve"
		layers = append(layers, record.Layer{Name: "upstream proxy", Enforced: true, Detail: detail})
	}
	return layers
}

func (e enforcement) allowlistLayer() record.Layer {
	if e.audit {
		const detail = "--audit: unlisted hosts are let through and recorded; deny rules and the address check hold"
		return record.Layer{Name: "allowlist", Detail: detail}
	}
	count := uint64(len(e.policy.Network.Allow))
	return record.Layer{Name: "allowlist", Enforced: true, Detail: notice.Count(count, "allow rule")}
}

func (e enforcement) credentialLayers() []record.Layer {
	var layers []record.Layer
	var named []ruleset.Pattern
	held, absent := e.inspection.Credentials()
	for _, c := range held {
		named = append(named, c.Hosts...)
		detail := fmt.Sprintf("%s is a placeholder; its secret goes only to %s", c.Env, list(c.Hosts))
		if c.From.Login != nil {
			detail += ", for downloads"
		}
		if c.Refresh > 0 {
			detail += fmt.Sprintf(", and is read again after %v", time.Duration(c.Refresh))
		}
		layers = append(layers, record.Layer{Name: "credential", Enforced: true, Detail: detail})
	}
	for _, c := range absent {
		if slices.Contains(named, c.Hosts[0]) {
			continue
		}
		named = append(named, c.Hosts...)
		detail := fmt.Sprintf("no %s on the host, so the box holds the credential for %s, and any account's is accepted", c.Env, list(c.Hosts))
		layers = append(layers, record.Layer{Name: "credential", Detail: detail})
	}
	return layers
}

const maxListed = 8

type listable interface {
	string | uint16 | ruleset.Pattern | policy.Addition
}

// list names the first few items, and counts the rest.
func list[T listable](items []T) string { return listUpTo(maxListed, items) }

func listUpTo[T listable](most int, items []T) string {
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprintf("%d more", len(items)-most))
	}
	return strings.Join(words, ", ")
}
