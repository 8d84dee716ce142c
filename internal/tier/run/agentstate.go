package run

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/plan/furnish"
	"github.com/postern/postern/internal/review/workspace"
)

// prepareAgentState gives a disposable run folders of its own for filesystem.keep, and returns them by their
// paths in the box. They start empty, or as the resumed run left them. Only this run's policy decides which it gets.
func (s *site) prepareAgentState() (map[string]string, error) {
	dirs := s.grants.Dirs
	resumed, err := s.openResumed()
	if err != nil {
		return nil, err
	}
	var earlier workspace.AgentState
	if resumed != nil {
		earlier = workspace.AgentStateOf(dirs.State, resumed.Dir, resumed.ID)
	}
	hasEarlier := earlier != "" && earlier.Exists()
	if len(s.grants.Policy.Filesystem.Keep) == 0 && !hasEarlier {
		return nil, nil
	}
	state := s.agentState()
	err = state.Make(s.session.Record.Dir())
	if !hasEarlier && (errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS)) {
		s.session.Console.Say("%v; the agent's state lasts for this run only", err)
		return nil, nil
	}
	if err == nil && hasEarlier {
		ctx, stop := untilStopped()
		defer stop()
		err = state.CopyFrom(s.session.UntilStopping(ctx), earlier)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot prepare the agent's state: %w", err), state.Remove())
	}
	if earlier != "" && !hasEarlier {
		s.session.Console.Say("the earlier run kept no agent state, so an agent starts without its conversation")
	}
	folders, err := furnish.KeepIn(state.Folders(), dirs.Home, s.grants.Policy)
	s.noteUnkept(state, folders)
	return folders, err
}

func (s *site) agentState() workspace.AgentState {
	return workspace.AgentStateOf(s.grants.Dirs.State, s.session.Record.Dir(), s.session.Record.ID())
}

// noteUnkept tells of state that the box does not get, as when --preset was forgotten. A later resume still finds it.
func (s *site) noteUnkept(state workspace.AgentState, folders map[string]string) {
	stored, _ := os.ReadDir(state.Folders()) // this is only advice
	sources := slices.Collect(maps.Values(folders))
	for _, folder := range stored {
		if !slices.Contains(sources, filepath.Join(state.Folders(), folder.Name())) {
			s.session.Console.Warn("the earlier run kept %s, and this one does not get it; give the same --preset again",
				furnish.KeptPath(folder.Name()))
		}
	}
}
