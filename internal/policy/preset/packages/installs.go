package packages

import (
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/ruleset"
)

// auditPaths are where npm, pnpm and Yarn ask for advisories, by POST.
const auditPaths = "/**/-/npm/v1/security/**"

// CanBeIsolated reports whether policy.InstallsPreset has the commands of a package preset's tool.
func CanBeIsolated(tool string) bool {
	return slices.Contains([]string{"npm", "pnpm", "yarn", "pip", "uv", "cargo", "go"}, tool)
}

// listForInstalls notes a server that allowServer has allowed.
func (r *registries) listForInstalls(address string, pattern ruleset.Pattern) {
	registry := policy.Registry{Pattern: pattern, Requests: []ruleset.Rule{{Methods: downloadMethods()}}}
	scheme := schemeOf(address)
	switch {
	case !strings.HasPrefix(scheme, "http"):
		registry.Obstacle = "it does not speak HTTP"
	case scheme == "https" && r.hasOwnTLS(address):
		registry.Obstacle = "your settings for its TLS keep Postern from reading the requests"
	}
	r.servers = append(r.servers, registry)
}

// forInstalls returns what an isolated install needs of the finished preset.
func (r *registries) forInstalls(tool string) policy.Packages {
	packages := policy.Packages{
		Registries: r.servers,
		HostPorts:  r.policy.Network.HostPorts,
		Variables:  slices.Sorted(maps.Keys(r.policy.Environment.Set)),
		HomeFiles:  slices.Sorted(maps.Keys(r.policy.HomeFiles)),
	}
	for _, c := range r.policy.Credentials {
		packages.Logins = append(packages.Logins, c.Env)
	}
	for i := range packages.Registries {
		packages.Registries[i].Requests = append(packages.Registries[i].Requests, queriesOf(tool)...)
	}
	return packages
}

// queriesOf returns the requests that a tool sends by POST, although they store nothing.
func queriesOf(tool string) []ruleset.Rule {
	switch tool {
	case "npm", "pnpm", "yarn":
		return []ruleset.Rule{{Methods: []string{"POST"}, Paths: []string{auditPaths}}}
	case "cargo": // for an index in git
		return []ruleset.Rule{{Methods: []string{"POST"}, Paths: []string{"/**/git-upload-pack"}}}
	}
	return nil
}
