package policy

import (
	"fmt"
	"os"
	"strings"
)

// Flags holds the policy flags as typed. All but NAME=VALUE may be comma lists.
type Flags struct {
	Allow, Deny, Presets, HostPorts, Publish []string
	Read, Write, Hide, Env                   []string
	LocalhostPorts, Devices                  []string
	SSHAgent, GPU, NoCredentials             bool
	NoIsolatedInstalls                       bool
	Limits                                   LimitFlags
	// Of these, the last value holds.
	Tier, VMKernel    []string
	VMRoot, VMEmulate bool
	// Ask is nil if the flag was not given.
	Ask *bool
}

// Policy reads the flags as a policy of their own.
func (f Flags) Policy() (Policy, error) {
	var p Policy
	var err error
	p.Network.Allow = parseFlag(&err, "allow", splitHostFlag(f.Allow), ParseRule)
	p.Network.Deny = parseFlag(&err, "deny", splitHostFlag(f.Deny), ParsePattern)
	p.Presets = parseFlag(&err, "preset", splitCommas(f.Presets), parseName)
	p.Network.HostPorts = parseFlag(&err, "host-port", splitCommas(f.HostPorts), parsePort)
	p.Network.LocalhostPorts = parseFlag(&err, "localhost-port", splitCommas(f.LocalhostPorts), parsePort)
	p.Network.Publish = parseFlag(&err, "publish", splitCommas(f.Publish), parsePublish)
	p.Filesystem.Read = parseFlag(&err, "read", splitPaths(f.Read), parsePath)
	p.Filesystem.Write = parseFlag(&err, "write", splitPaths(f.Write), parsePath)
	p.Filesystem.Hide = parseFlag(&err, "hide", splitPaths(f.Hide), parseHidden)
	p.Filesystem.Devices = parseFlag(&err, "device", splitPaths(f.Devices), parsePath)
	p.Filesystem.GPU = f.GPU
	p.Filesystem.SSHAgent = f.SSHAgent
	p.NoCredentials = f.NoCredentials
	p.Limits = f.Limits.limits(&err)
	p.Tier = last(parseFlag(&err, "tier", f.Tier, oneOf(TierBox, TierVM)))
	p.VM = VM{Kernel: last(parseFlag(&err, "vm-kernel", f.VMKernel, parsePath)), Root: f.VMRoot, Emulate: f.VMEmulate}
	p.Ask = f.Ask
	for _, item := range f.Env {
		if name, value, isSet := strings.Cut(item, "="); isSet {
			parseFlag(&err, "env", []string{name}, parseEnvName)
			p.Environment.merge(Environment{Set: Variables{name: value}})
		} else {
			names := parseFlag(&err, "env", splitCommas([]string{item}), parseEnvName)
			p.Environment.merge(Environment{Pass: names})
		}
	}
	return p, err
}

// parseFlag keeps the first error in firstErr.
func parseFlag[T any](firstErr *error, flag string, texts []string, parse func(string) (T, error)) []T {
	var values []T
	for _, text := range texts {
		value, err := parse(text)
		if err != nil && *firstErr == nil {
			*firstErr = fmt.Errorf("--%s %.100q: %w", flag, text, err)
		}
		values = append(values, value)
	}
	return values
}

// last returns the last of a flag's values, or the zero value.
func last[T any](values []T) (value T) {
	if len(values) > 0 {
		return values[len(values)-1]
	}
	return value
}

func splitHostFlag(values []string) []string {
	var hosts []string
	for _, value := range values {
		for i, item := range splitCommas([]string{value}) {
			if i > 0 && isLonePort(item) {
				// "example.com:80,443" stays whole, to be refused. By itself, 443 would be an address.
				hosts[len(hosts)-1] += "," + item
			} else {
				hosts = append(hosts, splitHosts(item)...)
			}
		}
	}
	return hosts
}

func isLonePort(text string) bool {
	_, err := parsePort(text)
	return err == nil
}

// splitPaths takes a comma for a separator unless a file has that very name, or the comma is inside braces.
func splitPaths(values []string) []string {
	var paths []string
	for _, value := range values {
		if _, err := os.Lstat(value); err == nil || !strings.Contains(value, ",") {
			paths = append(paths, value)
		} else {
			paths = append(paths, rejoinBraces(splitCommas([]string{value}))...)
		}
	}
	return paths
}

// rejoinBraces undoes the splits inside a pattern such as *.{pem,key}.
func rejoinBraces(items []string) []string {
	var joined []string
	for _, item := range items {
		last := len(joined) - 1
		if last >= 0 && strings.Count(joined[last], "{") > strings.Count(joined[last], "}") {
			joined[last] += "," + item
		} else {
			joined = append(joined, item)
		}
	}
	return joined
}

// splitCommas forgives a stray comma, but keeps a wholly empty value for the
// parser to refuse: it is most likely an unset shell variable.
func splitCommas(values []string) []string {
	var items []string
	for _, value := range values {
		before := len(items)
		for item := range strings.SplitSeq(value, ",") {
			item = strings.TrimSpace(item)
			if item != "" {
				items = append(items, item)
			}
		}
		if len(items) == before {
			items = append(items, "")
		}
	}
	return items
}
