// Package packages completes a package tool's preset with the user's registries and logins.
package packages

import (
	"fmt"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset/usertools"
	"github.com/postern/postern/internal/sys/cure"
)

// finder adds the registries that one of the user's tools is set to use.
type finder func(usertools.User, *registries) error

// finderFor returns nil for a preset that is not a package tool's.
func finderFor(tool string) finder {
	switch tool {
	case "apt":
		return findApt
	case "cargo":
		return findCargo
	case "go":
		return findGo
	case "gradle":
		return findGradle
	case "maven":
		return findMaven
	case "npm":
		return findNpm
	case "pip":
		return findPip
	case "pnpm":
		return findPnpm
	case "uv":
		return findUv
	case "yarn":
		return findYarn
	}
	return nil
}

// IsTool reports whether a preset is a package tool's.
func IsTool(name string) bool { return finderFor(name) != nil }

// Complete completes a package preset.
func Complete(name string, u usertools.User, p *policy.Policy) error {
	tool, downloadOnly := strings.CutSuffix(name, downloadSuffix)
	find := finderFor(tool)
	if find == nil {
		return nil
	}
	var found registries
	if err := found.fill(find, u); err != nil {
		return cure.With(fmt.Errorf("the %s preset cannot tell which hosts you use: %w", name, err),
			"Leave the preset out and run once with --audit; `postern suggest` then prints the hosts")
	}
	if downloadOnly {
		if err := limitToDownloads(name, &found.policy); err != nil {
			return err
		}
	}
	if CanBeIsolated(tool) {
		found.policy.Packages = []policy.Packages{found.forInstalls(tool)}
	}
	p.Merge(found.policy)
	return nil
}
