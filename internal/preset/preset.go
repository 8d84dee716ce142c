// Package preset holds the named pieces of policy that ship with Postern.
package preset

import (
	"fmt"

	"github.com/postern/postern/internal/policy"
)

// Names lists the presets.
func Names() []string { return nil }

// Load returns what a preset adds. It runs no program from the writable folders.
func Load(name string, writable []string) (policy.Policy, error) {
	return policy.Policy{}, fmt.Errorf("there is no preset %q", name)
}
