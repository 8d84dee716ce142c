// Package toolbox runs a policy's tools, each call in a box of its own beside the caller's.
//
//	the caller's box:  task -> shim --socket--> supervisor
//	the tool's box:    helper -> bwrap -> init -> the real program
//
// The socket that a call arrives at says who the caller is. All else in a call is the caller's
// word, and can only choose among what the caller has. A tool's box is planned before the
// task starts, so no grant comes from what the task has written.
package toolbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/plan"
	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/tier/shim"
)

// maxRunning bounds the boxes of one run's tools. Each takes a few processes and about 30 descriptors.
const maxRunning = 32

// Run is the run that the tools belong to.
type Run struct {
	Session *session.Session
	// Inputs and Plan are those of the run's own box.
	Inputs plan.Inputs
	Plan   *plan.Plan
	// Caches are those of Inputs.Lasting that hold no agent's state.
	Caches map[string]string
}

// Site is the run's own box, once it has been built.
type Site struct {
	Box *box.Box
	// Config is the one that built it. A tool's box has the same program and limits.
	Config box.Config
	Disk   *throwaway.Disk
	// KeepLimits bound what is kept of all the tools' homes together.
	KeepLimits throwaway.Limits
}

// Toolbox holds one run's tools.
type Toolbox struct {
	run      Run
	site     Site
	served   *session.Tools
	commands shim.Commands
	tools    map[string]*tool
	home     string // a real path

	first   *caller
	slots   chan struct{}
	started atomic.Uint64
	running running
	spare   spare
	stop    context.CancelFunc
	ledger  ledger
}

// tool is all that is known of a tool's box before it is called.
type tool struct {
	policy.Tool
	layout    *layout.Layout
	variables map[string]string
}

// Prepare changes the inputs of a run that has tools. It comes before the plan.
func Prepare(inputs *plan.Inputs) { maps.Copy(inputs.Handout.Replace, shim.StartupFiles()) }

// New adds the shims to the run's plan, and plans each tool's box. The plan must not change afterwards.
func New(run Run) (*Toolbox, error) {
	served, err := run.Session.BeginTools()
	if err != nil {
		return nil, err
	}
	listed := run.Inputs.Policy.Tools
	t := &Toolbox{
		run: run, served: served, commands: shim.CommandsOf(listed), tools: make(map[string]*tool),
		home: hostpath.Real(run.Inputs.Dirs.Home), slots: make(chan struct{}, maxRunning),
	}
	failures := make([]error, len(listed))
	var planning sync.WaitGroup
	for i, spec := range listed {
		planned := &tool{Tool: spec}
		t.tools[spec.Name] = planned
		planning.Go(func() {
			if err := t.plan(planned); err != nil {
				failures[i] = fmt.Errorf("the tool %s: %w", spec.Name, err)
			}
		})
	}
	planning.Wait()
	variables := variablesOf(run.Plan.Task.Env)
	shim.Install(t.commands, run.Plan.Layout, variables)
	run.Plan.Task.Env = envOf(variables)
	run.Plan.Layers = append(run.Plan.Layers, record.Layer{
		Name: "tools", Enforced: true,
		Detail: "a listed command that is started by its name gets a box of its own, whose layers are checked at each call",
	})
	return t, errors.Join(failures...)
}

func (t *Toolbox) plan(planned *tool) error {
	grant, err := t.served.Grant(planned.Name)
	if err != nil {
		return err
	}
	inputs := t.run.Inputs
	inputs.Policy = grant.Policy
	inputs.Lasting = t.run.Caches
	inputs.Distrusted = t.run.Plan.Layout.WritableHostFolders()
	inputs.TmpOnDisk = true // or each call could take the run's share of memory again
	inputs.Handout, err = grant.Inspection.Handout(layout.OwnDir)
	if err != nil {
		return err
	}
	inputs.Handout.Hide = t.run.Inputs.Handout.Hide
	Prepare(&inputs)
	made, err := plan.Make(inputs)
	if err != nil {
		return err
	}
	planned.layout = made.Layout
	planned.variables = variablesOf(made.Task.Env)
	shim.Install(t.commands, planned.layout, planned.variables)
	return nil
}

// Start takes calls from the run's box until Close.
func (t *Toolbox) Start(site Site) (err error) {
	t.site = site
	t.ledger.limits = site.KeepLimits
	t.first = &caller{
		box: site.Box, disk: site.Disk, layout: t.run.Plan.Layout, variables: variablesOf(t.run.Plan.Task.Env),
		placeholders: t.run.Session.Inspection.Placeholders(), privatePorts: t.run.Inputs.Policy.Network.LocalhostPorts,
	}
	ctx, stop := context.WithCancel(context.Background())
	t.stop = stop
	return t.listen(ctx, t.first)
}

// Close ends every tool, and returns when no process of one is left. It returns what
// they left in their homes, and the failures that must fail the run.
func (t *Toolbox) Close() (record.Leftovers, error) {
	if t.first == nil {
		return record.Leftovers{}, nil
	}
	t.stop()
	t.first.close()
	t.spare.close()
	t.ledger.print(t.run.Session.Console)
	return t.ledger.left, t.ledger.failure
}

// CachesOf returns the folders of the home that a policy's presets and its tools' presets keep as caches.
// The task needs its tools' too, since a package may run from there.
func CachesOf(p policy.Policy) []string {
	caches := slices.Clone(p.Caches)
	for _, listed := range p.Tools {
		if listed.Base != nil {
			caches = append(caches, listed.Base.Caches...)
		}
	}
	slices.Sort(caches)
	return slices.Compact(caches)
}
