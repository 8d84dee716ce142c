package suggest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// wantForTool notes that a tool needs a new rule.
func (s *Suggestion) wantForTool(name string, pattern ruleset.Pattern) {
	if _, err := s.ran.Tool(name); err != nil {
		return
	}
	put(s, s.toolWants, name, make(map[string]bool), len(s.ran.Tools))
	put(s, s.toolWants[name], pattern.String(), true, maxNewRules)
}

// isNeededByTool reports whether one of the run's rules stands behind a tool's.
func (s *Suggestion) isNeededByTool(rule ruleset.Rule) bool {
	for _, tool := range s.ran.Tools {
		for _, own := range tool.Network.Allow {
			if policy.MayShareHost(rule.Pattern, own.Pattern) {
				return true
			}
		}
	}
	return false
}

// writeTools repeats the run's tools with their new rules. Of a preset's tool, it writes only what is added to it.
func (s *Suggestion) writeTools(out *bytes.Buffer, presets policy.Policy) {
	var tools bytes.Buffer
	for _, tool := range s.ran.Tools {
		brought, _ := presets.Tool(tool.Name) // most tools come from no preset
		var entries bytes.Buffer
		s.writeTool(&entries, tool, brought)
		if entries.Len() > 0 {
			fmt.Fprintf(&tools, "  - name: %q\n%s", tool.Name, entries.Bytes())
		}
	}
	if tools.Len() > 0 {
		fmt.Fprintf(out, "tools:\n%s", tools.Bytes())
	}
}

func (s *Suggestion) writeTool(out *bytes.Buffer, tool, brought policy.Tool) {
	writeList := func(format string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(out, "    "+format+"\n", list(items))
		}
	}
	writeList("commands: %s", without(tool.Commands, brought.Commands))
	writeList("presets: %s", without(tool.Presets, brought.Presets))
	writeList("credentials: %s", without(tool.Credentials, brought.Credentials))
	writeList("filesystem: {hide: %s}", without(tool.Filesystem.Hide, brought.Filesystem.Hide))
	writeList("environment: {pass: %s}", without(tool.Environment.Pass, brought.Environment.Pass))
	if tool.Localhost != brought.Localhost {
		fmt.Fprintf(out, "    localhost: %q\n", tool.Localhost)
	}

	var network bytes.Buffer
	s.writeToolAllow(&network, tool, brought)
	if deny := without(tool.Network.Deny, brought.Network.Deny); len(deny) > 0 {
		fmt.Fprintf(&network, "      deny: %s\n", list(deny))
	}
	unused := func(port uint16) bool { return !s.hostPorts[port] }
	if ports := slices.DeleteFunc(without(tool.Network.HostPorts, brought.Network.HostPorts), unused); len(ports) > 0 {
		fmt.Fprintf(&network, "      host_ports: %s\n", list(ports))
	}
	if network.Len() > 0 {
		fmt.Fprintf(out, "    network:\n%s", network.Bytes())
	}
}

func (s *Suggestion) writeToolAllow(out *bytes.Buffer, tool, brought policy.Tool) {
	var rules bytes.Buffer
	wanted := maps.Clone(s.toolWants[tool.Name])
	for _, rule := range tool.Network.Allow {
		delete(wanted, rule.Pattern.String())
		isSame := func(other ruleset.Rule) bool { return policy.DescribeRule(other) == policy.DescribeRule(rule) }
		if !slices.ContainsFunc(brought.Network.Allow, isSame) {
			writeRule(&rules, rule)
		}
	}
	for _, pattern := range slices.Sorted(maps.Keys(wanted)) {
		if e, isKept := s.wanted[pattern]; isKept {
			fmt.Fprintf(&rules, "    - %s  # %s\n", scalar(pattern), remark(e))
		}
	}
	if rules.Len() > 0 {
		out.WriteString("      allow:\n")
	}
	for line := range bytes.Lines(rules.Bytes()) {
		fmt.Fprintf(out, "    %s", line)
	}
}

// writeConfinement repeats the caps and the tier, since this file may replace the one that set them.
func (s *Suggestion) writeConfinement(out *bytes.Buffer, presets policy.Policy) {
	limits, err := json.Marshal(s.ran.Limits)
	if err == nil && s.ran.Limits != presets.Limits {
		fmt.Fprintf(out, "limits: %s\n", safetext.JSON(limits))
	}
	if s.ran.Tier == policy.TierVM && presets.Tier != policy.TierVM {
		out.WriteString("tier: vm\n")
	}
}
