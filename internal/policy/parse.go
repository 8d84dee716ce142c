package policy

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/ruleset"
)

// Parse reads one policy file's content. A mistake is a *FileError that names file.
func Parse(file string, data []byte) (Policy, error) {
	root, err := parseTree(file, data)
	if root == nil {
		return Policy{}, err
	}
	const aliasAllowance = 1 << 20
	d := &decoder{file: file, budget: 2*len(data) + aliasAllowance}
	d.checkVersion(root)
	var p Policy
	d.mapping(root, "the policy", fields{
		"$schema":     func(n *yaml.Node) { d.text(n) },
		"version":     func(*yaml.Node) {},
		"presets":     many(d, &p.Presets, parseName),
		"network":     func(n *yaml.Node) { d.network(n, &p.Network) },
		"filesystem":  func(n *yaml.Node) { d.filesystem(n, &p.Filesystem) },
		"environment": func(n *yaml.Node) { d.environment(n, &p.Environment) },
		"credentials": func(n *yaml.Node) { p.Credentials = d.credentials(n) },
		"models":      func(n *yaml.Node) { d.models(n, &p.Models) },
		"tools":       func(n *yaml.Node) { p.Tools = d.tools(n) },
		"limits":      func(n *yaml.Node) { d.limits(n, &p.Limits) },
		"tier":        one(d, &p.Tier, oneOf(TierBox, TierVM)),
		"vm":          func(n *yaml.Node) { d.vm(n, &p.VM) },
		"ask":         func(n *yaml.Node) { p.Ask = new(value(d, n, parseBool)) },
	})
	if d.err != nil {
		return Policy{}, d.err
	}
	return p, nil
}

// checkVersion goes first, so that a later format is named as such and not by its unknown keys.
func (d *decoder) checkVersion(root *yaml.Node) {
	d.pairs(root, "the policy", strings.ToLower, func(name string, _, n *yaml.Node) {
		if name != "version" {
			return
		}
		if version := strings.TrimSpace(d.text(n)); version != "1" && version != "1.0" {
			const format = "this Postern reads policy version %d, not %.20q; correct it, or upgrade Postern"
			d.fail(n, fmt.Sprintf(format, Version, version))
		}
	})
}

func (d *decoder) network(n *yaml.Node, network *Network) {
	d.mapping(n, "network", fields{
		"allow": func(n *yaml.Node) {
			d.hostList(n, func(item *yaml.Node) { network.Allow = append(network.Allow, d.rule(item)) })
		},
		"deny":            hosts(d, &network.Deny),
		"host_ports":      many(d, &network.HostPorts, parsePort),
		"localhost_ports": many(d, &network.LocalhostPorts, parsePort),
		"publish":         many(d, &network.Publish, parsePublish),
		"synthetic_range": one(d, &network.SyntheticRange, parseSyntheticRange),
		"upstream_proxy":  func(n *yaml.Node) { network.UpstreamProxy = d.upstreamProxy(n) },
	})
}

func (d *decoder) upstreamProxy(n *yaml.Node) UpstreamProxy {
	var proxy UpstreamProxy
	readURL := func(n *yaml.Node) {
		var err error
		proxy, err = ParseProxyURL(d.text(n))
		if err != nil {
			d.fail(n, err.Error()) // not through value, which would quote the password
		}
	}
	if isNull(n) && n.Value != "" { // as JSON spells an absent value
		return proxy
	}
	if !isMapping(n) && strings.EqualFold(d.text(n), "none") {
		return UpstreamProxy{None: true}
	}
	if !isMapping(n) {
		readURL(n)
		return proxy
	}
	var except []ruleset.Pattern
	d.mapping(n, "upstream_proxy", fields{"url": readURL, "except": many(d, &except, ParsePattern)})
	if proxy.Address == "" {
		d.fail(n, "upstream_proxy needs a url")
	}
	proxy.Except = except
	return proxy
}

func (d *decoder) filesystem(n *yaml.Node, files *Filesystem) {
	d.mapping(n, "filesystem", fields{
		"read":    paths(d, &files.Read, parsePath),
		"write":   paths(d, &files.Write, parsePath),
		"hide":    paths(d, &files.Hide, parseHidden),
		"keep":    many(d, &files.Keep, parseKept),
		"devices": paths(d, &files.Devices, parsePath),
	})
}

func (d *decoder) environment(n *yaml.Node, env *Environment) {
	d.mapping(n, "environment", fields{
		"pass": many(d, &env.Pass, parseEnvName),
		"set": func(n *yaml.Node) {
			env.Set = make(Variables)
			d.pairs(n, "set", strings.Clone, func(_ string, key, content *yaml.Node) {
				name := value(d, key, parseEnvName)
				env.Set[name] = value(d, content, parseEnvValue)
			})
		},
	})
}
