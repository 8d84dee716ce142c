package workspace

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/postern/postern/internal/policy/project"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
)

const (
	agentStatesDir = "resumable-v1"
	// ownerLink leads from an AgentState to its record.
	ownerLink = "record"
	agentDir  = "state"
)

// AgentState is the folder that holds a disposable run's own folders of filesystem.keep, for a run that resumes it.
//
// It lies in the state folder and not in the record. It may hold a login, which must
// not travel with a record, and a task may be able to write where a record lies.
type AgentState string

// AgentStateOf returns the agent state of a record. It need not exist.
func AgentStateOf(stateDir, recordDir, id string) AgentState {
	// A record names its own id, and a folder of --record can be used again, so neither will do alone.
	name := project.NameOf(hostpath.Real(recordDir) + "-" + hex.EncodeToString([]byte(id)))
	return AgentState(filepath.Join(hostpath.Real(stateDir), agentStatesDir, name))
}

// Folders returns the folder that holds the kept folders.
func (a AgentState) Folders() string { return filepath.Join(string(a), agentDir, "folders") }

// Exists reports whether the run had any kept folder, and that has not been removed.
func (a AgentState) Exists() bool { return hostpath.Exists(a.Folders()) }

// Make makes an empty state for a record.
func (a AgentState) Make(recordDir string) error {
	if err := os.MkdirAll(filepath.Join(string(a), agentDir), 0o700); err != nil {
		return err
	}
	return os.Symlink(hostpath.Real(recordDir), filepath.Join(string(a), ownerLink))
}

// CopyFrom fills a state that was just made with that of an earlier run.
func (a AgentState) CopyFrom(ctx context.Context, earlier AgentState) error {
	from, err := tree.Open(filepath.Join(string(earlier), agentDir))
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := tree.Open(filepath.Join(string(a), agentDir))
	if err != nil {
		return err
	}
	defer to.Close()
	return newCarrier(from, to).carryFolder(ctx, ".")
}

// Remove removes the state, if there is one.
func (a AgentState) Remove() error {
	if !hostpath.Exists(string(a)) {
		return nil
	}
	return record.RemoveAll(string(a))
}

// RemoveStrayAgentStates removes the states whose records are gone, and counts them.
func RemoveStrayAgentStates(stateDir string) (count uint64, err error) {
	dirs, err := record.List(filepath.Join(stateDir, agentStatesDir))
	for _, dir := range dirs {
		link := filepath.Join(dir, ownerLink)
		_, linkErr := os.Lstat(link) // a state that is being made has none yet
		_, recordErr := os.Stat(link)
		if linkErr == nil && errors.Is(recordErr, fs.ErrNotExist) {
			err = errors.Join(err, AgentState(dir).Remove())
			count++
		}
	}
	return count, err
}
