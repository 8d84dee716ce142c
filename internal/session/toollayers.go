package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/ruleset"
)

// toolLayers returns a row of `status` for each tool.
func (e enforcement) toolLayers() []record.Layer {
	var layers []record.Layer
	for _, tool := range e.policy.Tools {
		if own, err := e.policy.ForTool(tool.Name); err == nil { // otherwise the run has not started
			layers = append(layers, e.toolLayer(tool, own))
		}
	}
	return layers
}

func (e enforcement) toolLayer(tool policy.Tool, own policy.Policy) record.Layer {
	var hosts, credentials, items []string
	for _, command := range tool.Commands {
		items = append(items, "command     "+command)
	}
	for _, rule := range own.AllowRules() {
		hosts = append(hosts, rule.Pattern.String())
		items = append(items, "allow       "+policy.DescribeRule(rule))
	}
	for _, port := range own.Network.HostPorts {
		hosts = append(hosts, fmt.Sprintf("%s:%d", ruleset.HostName, port))
	}
	held, _ := e.inspection.Narrow(own).Credentials()
	for _, c := range held {
		credentials = append(credentials, c.Env)
		items = append(items, fmt.Sprintf("credential  %s, for %s", c.Env, list(c.Hosts)))
	}
	files := tool.Filesystem
	for i, paths := range [][]string{files.Read, files.Write, files.Hide} {
		for _, path := range paths {
			items = append(items, fmt.Sprintf("%-10s  %s", []string{"read", "write", "hide"}[i], path))
		}
	}
	slices.Sort(hosts)
	parts := []string{"runs " + list(tool.Commands), "reaches no host", "has no credential"}
	switch {
	case e.audit:
		parts[1] = "reaches any public host, under --audit"
	case len(hosts) > 0:
		parts[1] = "reaches " + list(slices.Compact(hosts))
	}
	if len(credentials) > 0 {
		parts[2] = "has " + list(credentials)
	}
	if tool.Localhost == policy.LocalhostShared {
		parts = append(parts, "shares its caller's localhost")
	}
	return record.Layer{Name: "tool " + tool.Name, Enforced: !e.audit, Detail: strings.Join(parts, "; "), Items: items}
}
