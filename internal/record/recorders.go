package record

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// These layers are no protections. They say whether what ran was recorded.
const (
	ProgramsLayer = "programs"
	FilesLayer    = "files tried"
)

// NotRecorded starts the detail of such a layer if its recorder was off or unavailable.
const NotRecorded = "not recorded: "

// IsRemark is true of a layer that is no protection, and so is neither enforced nor open.
func (l Layer) IsRemark() bool {
	return slices.Contains([]string{CarriedLayer, LeftOutLayer, ProgramsLayer, FilesLayer}, l.Name)
}

// NoRecorders returns the layers of a place that has neither recorder.
func NoRecorders(reason string) []Layer {
	return []Layer{
		{Name: ProgramsLayer, Enforced: true, Detail: NotRecorded + reason},
		{Name: FilesLayer, Enforced: true, Detail: NotRecorded + reason},
	}
}

// withRecorders adds those layers to a run whose tier, or whose release, had no recorders.
func (r Run) withRecorders(layers []Layer) []Layer {
	hasThem := slices.ContainsFunc(layers, func(l Layer) bool { return l.Name == ProgramsLayer })
	switch {
	case hasThem || len(layers) == 0:
		return layers
	case r.Mode != ModeRun:
		return append(layers, NoRecorders("Postern sees only a container's network")...)
	}
	return append(layers, NoRecorders("the release that made this record had no recorder")...)
}

// IsIdleRecorder is true of a layer that says what was not recorded.
func (l Layer) IsIdleRecorder() bool {
	return (l.Name == ProgramsLayer || l.Name == FilesLayer) && strings.HasPrefix(l.Detail, NotRecorded)
}

// HasActivity is false for a record of a release that wrote no activity.jsonl.
func (r Record) HasActivity() bool {
	_, isSealed := r.Files[ActivityFile]
	_, err := os.Lstat(filepath.Join(r.Dir, ActivityFile))
	return isSealed || !errors.Is(err, fs.ErrNotExist)
}
