package run

import (
	"maps"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/plan"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/tier/toolbox"
)

func (s *site) hasTools() bool { return len(s.grants.Policy.Tools) > 0 }

// planTools comes after all else has been added to the plan.
func (s *site) planTools(inputs plan.Inputs) (err error) {
	if !s.hasTools() {
		return nil
	}
	// A kept folder may have taken a cache's place.
	caches := maps.Clone(s.caches)
	maps.DeleteFunc(caches, func(path, source string) bool { return inputs.Lasting[path] != source })
	s.tools, err = toolbox.New(toolbox.Run{Session: s.session, Inputs: inputs, Plan: s.plan, Caches: caches})
	return err
}

// startTools comes after the box has been built.
func (s *site) startTools(config box.Config) error {
	if s.tools == nil {
		return nil
	}
	return s.tools.Start(toolbox.Site{Box: s.box, Config: config, Disk: s.throwaway, KeepLimits: s.keepLimits})
}

// endTools returns when no process of a tool is left.
func (s *site) endTools() (record.Leftovers, error) {
	if s.tools == nil {
		return record.Leftovers{}, nil
	}
	return s.tools.Close()
}

// addToolsLeftovers comes after the task's own have been recorded.
func (s *site) addToolsLeftovers(left record.Leftovers) {
	if s.tools == nil {
		return
	}
	s.session.Record.Stage(func(run *record.Run) { run.Leftovers = toolbox.MergeLeftovers(run.Leftovers, left) })
	s.announceLeftovers("a tool", left, toolbox.KeptDir(s.session.Record.Dir()), s.session.Ref())
}

func (s *site) watchForBypass() func(event.Process) {
	if s.tools == nil {
		return nil
	}
	return s.tools.WatchForBypass()
}
