package control

import (
	"errors"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
)

// Change widens a live run's policy. A run takes all of it or none.
type Change struct {
	// Allow, HostPorts and Publish are written as for the flags of `postern run`.
	Allow     []string `json:"allow,omitempty"`
	HostPorts []string `json:"host_ports,omitempty"`
	Publish   []string `json:"publish,omitempty"`
	// Tool is widened together with the run.
	Tool string `json:"tool,omitempty"`
	// Save keeps the change for the later runs of the run's project.
	Save bool `json:"save,omitempty"`
	// Source completes "added with ..." in the record. The default is "postern allow".
	Source string `json:"source,omitempty"`
}

// Additions reads what the change grants.
func (c Change) Additions() ([]policy.Addition, error) {
	return policy.ParseAdditions(c.Allow, c.HostPorts, c.Publish, c.Tool)
}

// Outcome says more of a Change that is in force.
type Outcome struct {
	// SavedFor is the root of the project, if the change was saved.
	SavedFor string `json:"saved_for,omitempty"`
	// Warnings say why a grant will not work as things stand. Each has its cure on the lines after the first.
	Warnings []string `json:"warnings,omitempty"`
}

// Widen is the operation behind Apply.
var Widen = Operation[Change, Outcome]{Name: "change", Purpose: "take a list, a port, a tool or a rule to save"}

// Apply returns once the run enforces the change and has recorded it. A run whose
// channel has no version takes only a single rule, and for more the error is ErrOldRun.
func Apply(runID string, change Change) (Outcome, error) {
	additions, err := change.Additions()
	if err != nil {
		return Outcome{}, err
	}
	outcome, err := Widen.Call(runID, change)
	if !errors.Is(err, ErrOldRun) {
		return outcome, err
	}
	isOneRule := len(additions) == 1 && additions[0].IsRule()
	if !isOneRule || change.Tool != "" || change.Save {
		return Outcome{}, cure.With(err, "Until then, it takes one rule at a time: postern allow RULE")
	}
	return Outcome{}, Allow(runID, additions[0].Allow.String())
}
