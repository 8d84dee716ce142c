package supervisor

import (
	"errors"
	"slices"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// Inspection is what a session needs to look inside TLS.
type Inspection struct{}

// Handout is what a task needs for inspection and credentials. None of it is secret.
type Handout struct {
	// Files go into one read-only folder, by name.
	Files map[string][]byte
	// Replace gives system files another content, and HomeFiles go to an empty home, by path.
	Replace, HomeFiles map[string][]byte
	// Env wins over every other source of variables.
	Env map[string]string
	// Hide lists host files that hold secrets.
	Hide []string
}

// newInspection refuses a policy that this build cannot enforce.
func newInspection(s *Session) (*Inspection, error) {
	p := s.Policy
	if len(p.Credentials) > 0 || len(p.Models.Endpoints) > 0 || p.Models.Egress != "" || slices.ContainsFunc(p.Network.Allow, ruleset.Rule.Inspects) {
		return nil, errors.New("this build cannot enforce methods, paths, inspect, credentials or models\nRemove them from the policy")
	}
	return new(Inspection), nil
}

// Handout returns the files and variables for a task that sees Files in dir.
func (*Inspection) Handout(dir string) (Handout, error) { return Handout{}, nil }

func (*Inspection) configure(*proxy.Config) {}

func (*Inspection) layers() []record.Layer { return nil }
