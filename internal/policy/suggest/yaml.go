package suggest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// YAML returns the policy file. presets is what the run's presets grant, which is not repeated.
func (s *Suggestion) YAML(runID string, presets policy.Policy) []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, "# Suggested from run %s.\n", show(runID))
	out.WriteString("# The task chose these hosts, and each can receive whatever it reads: keep those you know.\n")
	fmt.Fprintf(&out, "version: %d\n", policy.Version)
	if len(s.ran.Presets) > 0 {
		fmt.Fprintf(&out, "presets: %s\n", list(s.ran.Presets))
	}
	out.WriteString("network:\n")
	s.writeAllow(&out, s.kept(presets))
	if deny := without(s.ran.Network.Deny, presets.Network.Deny); len(deny) > 0 {
		fmt.Fprintf(&out, "  deny: %s\n", list(deny))
	}
	s.writePorts(&out, presets)
	s.writeLimits(&out, presets)
	s.writeTools(&out, presets)
	s.writeConfinement(&out, presets)
	s.writeRemarks(&out)
	return out.Bytes()
}

// writePorts lists the ports of the user's localhost that the run used, under the key that opened each.
func (s *Suggestion) writePorts(out *bytes.Buffer, presets policy.Policy) {
	write := func(key string, opened, brought []uint16) {
		ports := slices.DeleteFunc(slices.Clone(opened), func(port uint16) bool {
			return !s.hostPorts[port] || slices.Contains(brought, port)
		})
		if len(ports) > 0 {
			fmt.Fprintf(out, "  %s: %s\n", key, strings.ReplaceAll(fmt.Sprint(ports), " ", ", "))
		}
	}
	write("host_ports", s.ran.Network.HostPorts, presets.Network.HostPorts)
	write("localhost_ports", s.ran.Network.LocalhostPorts, presets.Network.LocalhostPorts)
}

// writeLimits repeats what the run was kept from, since this file may replace the one that said so.
func (s *Suggestion) writeLimits(out *bytes.Buffer, presets policy.Policy) {
	if hide := without(s.ran.Filesystem.Hide, presets.Filesystem.Hide); len(hide) > 0 {
		fmt.Fprintf(out, "filesystem:\n  hide: %s\n", list(hide))
	}
	brought, _ := json.Marshal(presets.Models) // if this fails, they are repeated
	models, err := json.Marshal(s.ran.Models)
	if err == nil && string(models) != "{}" && !bytes.Equal(models, brought) {
		fmt.Fprintf(out, "models: %s\n", safetext.JSON(models))
	}
}

func without[T comparable](items, brought []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(brought, item) })
}

func (s *Suggestion) writeAllow(out *bytes.Buffer, kept []ruleset.Rule) {
	wanted := maps.Clone(s.wanted)
	maps.DeleteFunc(wanted, func(pattern string, _ event.Event) bool { return !s.runWants[pattern] })
	if len(kept)+len(wanted)+len(s.records) == 0 {
		out.WriteString("  allow: []\n")
		return
	}
	out.WriteString("  allow:\n")
	for _, rule := range kept {
		writeRule(out, rule)
		delete(wanted, rule.Pattern.String()) // it was refused at first, and then added during the run
	}
	for _, pattern := range slices.Sorted(maps.Keys(wanted)) {
		fmt.Fprintf(out, "    - %s  # %s\n", scalar(pattern), remark(s.wanted[pattern]))
	}
	for _, pattern := range slices.Sorted(maps.Keys(s.records)) {
		types := slices.Sorted(maps.Keys(s.records[pattern]))
		fmt.Fprintf(out, "    - {host: %q, records: %s}  # %s\n", pattern, list(types), remark(s.records[pattern][types[0]]))
	}
}

func writeRule(out *bytes.Buffer, rule ruleset.Rule) {
	var limits string
	add := func(when bool, key, value string) {
		if when {
			limits += fmt.Sprintf("      %s: %s\n", key, value)
		}
	}
	add(len(rule.Addresses) > 0, "addresses", list(rule.Addresses))
	add(len(rule.Methods) > 0, "methods", list(rule.Methods))
	add(len(rule.Paths) > 0, "paths", list(rule.Paths))
	add(rule.Inspect, "inspect", "true")
	add(rule.Upgrade, "upgrade", "true")
	add(rule.Protocol != "", "protocol", string(rule.Protocol))
	add(len(rule.Records) > 0, "records", list(rule.Records))
	add(rule.FollowRedirects, "follow_redirects", "true")
	add(rule.GraphQL != nil, "graphql", list(rule.GraphQL))
	if git := rule.Git; git != nil {
		add(true, "git", fmt.Sprintf("{repos: %s, push: %s}", list(git.Repos), list(git.Push)))
	}
	if limits == "" {
		fmt.Fprintf(out, "    - %s\n", scalar(rule.Pattern.String()))
	} else {
		fmt.Fprintf(out, "    - host: %s\n%s", scalar(rule.Pattern.String()), limits)
	}
}

func remark(e event.Event) string {
	text := "new"
	if e.Process.Exe != "" {
		text += ", for " + show(e.Process.Exe)
	}
	if e.Tool != "" {
		text += " in the tool " + show(e.Tool)
	}
	if e.Proto == event.DNS && e.DNSType == "" {
		text += "; refused at its lookup, so it may need a :PORT"
	}
	return text
}

func (s *Suggestion) writeRemarks(out *bytes.Buffer) {
	for _, name := range slices.Sorted(maps.Keys(s.lookups)) {
		if !s.reached[name] {
			s.leaveOut(s.lookups[name], "no connection followed")
		}
	}
	if len(s.leftOut) > 0 {
		out.WriteString("\n# Left out:\n")
	}
	for _, what := range slices.Sorted(maps.Keys(s.leftOut)) {
		fmt.Fprintf(out, "#   %s: %s\n", what, s.leftOut[what])
	}
	if s.partial {
		out.WriteString("\n# The run tried more destinations than are shown here; see `postern log --denied`.\n")
	}
	files := s.ran.Filesystem
	if len(files.Read)+len(files.Write)+len(s.ran.Credentials)+len(s.ran.Network.Publish) > 0 {
		out.WriteString("\n# The run also had file grants, credentials or published ports, which are not repeated here.\n")
	}
}

func show(text string) string { return safetext.Escape(safetext.Clip(text, 200)) }

// scalar quotes all but a dotted name, which YAML can only read as that text.
func scalar(text string) string {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	startsWithLetter := strings.IndexAny(text, letters) == 0
	isPlain := strings.Trim(text, letters+"0123456789.:-_") == ""
	if startsWithLetter && isPlain && strings.Contains(text, ".") {
		return text
	}
	return strconv.QuoteToASCII(text)
}

func list[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = strconv.QuoteToASCII(fmt.Sprint(item))
	}
	return "[" + strings.Join(words, ", ") + "]"
}
