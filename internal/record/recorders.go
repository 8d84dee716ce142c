package record

import "slices"

// These layers are no protections. They say whether what ran was recorded.
const (
	ProgramsLayer = "programs"
	FilesLayer    = "file attempts"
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
