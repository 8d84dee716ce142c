package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Grants lists all that a policy says, one line each, for a person to approve.
// The lines are not escaped.
func (p Policy) Grants() []string {
	var lines []string
	add := func(label, text string) { lines = append(lines, fmt.Sprintf("%-12s%s", label, text)) }
	addEach := func(label string, items []string) {
		for _, item := range items {
			add(label, item)
		}
	}
	addEach("preset", p.Presets)
	for _, rule := range p.Network.Allow {
		add("allow", DescribeRule(rule))
	}
	for _, pattern := range p.Network.Deny {
		add("deny", pattern.String())
	}
	for _, port := range p.Network.HostPorts {
		add("host port", fmt.Sprintf("%d on your localhost", port))
	}
	for _, port := range p.Network.LocalhostPorts {
		add("host port", fmt.Sprintf("%d on your localhost, as the box's own localhost", port))
	}
	for _, publish := range p.Network.Publish {
		add("publish", fmt.Sprintf("box port %d as your localhost:%d", publish.Box, publish.Host))
	}
	if p.Network.SyntheticRange.IsValid() {
		add("addresses", "synthetic range "+p.Network.SyntheticRange.String())
	}
	if proxy := p.Network.UpstreamProxy; proxy.Address != "" {
		add("proxy", fmt.Sprint(proxy.Address, ", except ", proxy.Except))
	}
	addEach("read", p.Filesystem.Read)
	addEach("write", p.Filesystem.Write)
	addEach("hide", p.Filesystem.Hide)
	addEach("keep", p.Filesystem.Keep)
	addEach("device", p.Filesystem.Devices)
	addEach("pass", p.Environment.Pass)
	for _, name := range slices.Sorted(maps.Keys(p.Environment.Set)) {
		add("set", name+"="+p.Environment.Set[name])
	}
	for _, c := range p.Credentials {
		add("credential", c.String())
	}
	if p.Models.Egress != "" {
		add("models", "egress "+string(p.Models.Egress))
	}
	for _, e := range p.Models.Endpoints {
		add("model", e.String())
	}
	for _, tool := range p.Tools {
		for _, line := range tool.describe() {
			add("tool", tool.Name+": "+line)
		}
	}
	addEach("limit", p.Limits.describe())
	if p.Tier != "" {
		add("tier", string(p.Tier))
	}
	if p.VM.Root {
		add("vm", "the task is root in its guest")
	}
	if p.Ask != nil {
		add("ask", strconv.FormatBool(*p.Ask))
	}
	return lines
}
