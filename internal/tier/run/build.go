package run

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/headroom"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/plan"
	"github.com/postern/postern/internal/box/plan/furnish"
	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/git/gitguard"
	"github.com/postern/postern/internal/git/usersettings"
	"github.com/postern/postern/internal/tier/toolbox"
)

// build plans the box and has it built. The task does not start yet.
func (s *site) build(awaitGit func() (*gitguard.Plan, error), findRoom func() (headroom.Room, error)) error {
	inputs, err := s.gatherInputs()
	if err != nil {
		return err
	}
	room, err := findRoom()
	if err != nil {
		return err
	}
	room = s.caps.narrow(room)
	s.git, err = awaitGit()
	if err != nil {
		return err
	}
	inputs.Git = s.git
	if inputs.Disposable {
		inputs.Lasting, err = s.prepareAgentState()
	} else {
		inputs.Lasting, err = s.prepareLastingFiles()
	}
	if err != nil {
		return err
	}
	// The plan hides only what exists. If this fails, the box's home goes in the record.
	_ = os.MkdirAll(s.grants.Dirs.State, 0o700)
	// A state folder in memory takes the place of /tmp's own share.
	stateMemory := throwaway.MemoryOf(s.grants.Dirs.State)
	inputs.TmpOnDisk = room.TmpNeedsDisk() || stateMemory > 0 || throwaway.ForbidsPrograms(s.grants.Dirs.State)
	if s.scratchCap() > 0 {
		inputs.TmpOnDisk = true // where it is measured
	}
	if s.hasTools() {
		toolbox.Prepare(&inputs)
	}
	s.plan, err = plan.Make(inputs)
	for _, note := range s.plan.Notes {
		s.session.Console.Say("%s", note)
	}
	if err != nil {
		return err
	}
	for _, warning := range s.plan.Warnings {
		s.session.Console.Warn("%s", warning)
	}
	s.sayHints()
	s.agents, err = s.bringAgentSetup(inputs)
	if err != nil {
		return err
	}
	if err := s.planTools(inputs); err != nil {
		return err
	}
	home, err := s.makeThrowaway(room, stateMemory)
	if err != nil {
		return err
	}
	config := box.Config{Bwrap: s.bwrap, Layout: s.plan.Layout, Throwaway: home, Room: room, Serve: s.serveGit}
	config.Cgroup = s.caps.cgroup()
	config.ForGuest = s.vm != nil
	config.Recorder = s.newRecorder()
	if inputs.Disposable {
		config.Underlays, err = s.prepareDisposable()
		if err != nil {
			return err
		}
	}
	if err := s.box.Build(config); err != nil {
		return err
	}
	return s.startTools(config)
}

// sayHints prints the plan's hints that the user has not seen. --quiet leaves them for a later run.
func (s *site) sayHints() {
	if s.session.Console.Notices() == io.Discard {
		return
	}
	for _, hint := range usersettings.Unsaid(s.grants.Dirs.State, s.plan.Hints) {
		s.session.Console.Say("%s", hint)
	}
}

// gatherInputs reads what a plan needs to know about this process and the session.
func (s *site) gatherInputs() (plan.Inputs, error) {
	handout, err := s.session.Inspection.Handout(layout.OwnDir)
	if err != nil {
		return plan.Inputs{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return plan.Inputs{}, err
	}
	return plan.Inputs{
		Grants:     s.grants,
		Command:    s.task.Command,
		Disposable: s.task.Disposable != "",
		ProxyEnv:   s.task.ProxyEnv,
		Account:    furnish.CurrentAccount(s.grants.Dirs.Home),
		HostEnv:    hostEnv(),
		Self:       self,
		RecordDir:  s.session.Record.Dir(),
		Handout:    handout,
	}, nil
}

func hostEnv() map[string]string {
	variables := make(map[string]string)
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}

// prepareLastingFiles is for a run whose writes outlast it. It has git's own
// files guarded, and returns the project's caches and kept folders.
func (s *site) prepareLastingFiles() (map[string]string, error) {
	if err := s.git.Guard(s.session.Record.Dir()); err != nil {
		return nil, err
	}
	folders, err := furnish.Caches(s.grants.Dirs, s.grants.Workspace, s.writable, toolbox.CachesOf(s.grants.Policy)...)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		s.session.Console.Say("%v; caches last for this run only, unless XDG_CACHE_HOME names a folder that you can write to", err)
		folders = make(map[string]string)
	} else if err != nil {
		return nil, err
	}
	s.caches = maps.Clone(folders)
	return folders, furnish.Keep(folders, s.grants.Dirs, s.grants.Workspace, s.grants.Policy)
}
