package box

import (
	"fmt"
	"slices"

	"github.com/postern/postern/internal/box/cgroup"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// withOneCgroup returns a layout that shows no cgroup but the task's own. With clone3, a process
// can start another in any cgroup of the user's that it can open, even on a read-only mount.
func withOneCgroup(l *layout.Layout, dir string) (*layout.Layout, error) {
	narrowed := *l
	narrowed.Mounts = slices.Clone(l.Mounts)
	for i, m := range l.Mounts {
		switch {
		case m.Source == "" || m.Kind == layout.Link:
		case m.Kind == layout.System && m.Source == cgroup.Root:
			narrowed.Mounts[i].Source = dir
			narrowed.Mounts[i].Path = dir
		case hostpath.Within(cgroup.Root, m.Source) || hostpath.Within(m.Source, cgroup.Root):
			return nil, cure.With(fmt.Errorf("the grant of %s would let the task leave its caps", m.Source),
				"Grant only what the task needs outside %s", cgroup.Root)
		}
	}
	return &narrowed, nil
}
