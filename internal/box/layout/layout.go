// Package layout decides what the box's file system holds. The root is built
// from a list, so whatever is not named here does not exist for the task.
package layout

import (
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/hostpath"
)

// OwnDir holds Postern's own files in the box, read-only.
const OwnDir = "/.postern"

// Kind is a way to fill a path.
type Kind int

// The kinds of Mount.
const (
	Empty    Kind = iota + 1 // writable, and gone after the run: the throwaway folder Source, or else a tmpfs
	ReadOnly                 // Source, from the host
	System                   // as ReadOnly, and what only root may read is kept out
	Writable                 // Source, from the host
	Link                     // a symlink to Source
	Passage                  // read-only, and holds only the way to the mounts below it
	Device                   // the node Source, from the host, which can be opened but not changed
	Point                    // the place for a Loan: a folder, or else the file Source
)

// Mount is one step in building the root.
type Mount struct {
	Kind         Kind
	Source, Path string
}

// showsHost reports whether the mount puts the host's own files at their own path.
func (m Mount) showsHost() bool {
	fromHost := m.Kind == ReadOnly || m.Kind == System || m.Kind == Writable || m.Kind == Device
	return fromHost && m.Source == m.Path
}

// LiesInLasting reports whether the mount's place is in a cache or a kept folder, where a task may have left anything.
func (m Mount) LiesInLasting(all []Mount) bool {
	return slices.ContainsFunc(all, func(other Mount) bool {
		isLasting := other.Kind == Writable && other.Source != other.Path
		return isLasting && other.Path != m.Path && hostpath.Within(m.Path, other.Path)
	})
}

// GuardKind is a way to protect a path that the task can otherwise reach.
type GuardKind int

// The kinds of Guard, from the weakest to the strongest.
const (
	Pin     GuardKind = iota + 1 // cannot be renamed or removed
	Freeze                       // read-only
	Replace                      // shows the file Source of OwnDir instead
	Hide                         // shows an empty file or folder instead
)

// Guard is a mount that goes on top of the finished root, and is put back if
// the file under it is replaced while the task runs.
type Guard struct {
	Kind   GuardKind
	Path   string
	Source string
	// Unreadable makes a Hide refuse the task, instead of showing it something empty.
	Unreadable bool
}

// Layout is a whole root.
type Layout struct {
	Mounts []Mount
	// Served folders go on top of the Mounts, and below the Guards.
	Served []Served
	// Covers go on top of the Mounts, parents first.
	Covers []Cover
	// Loans go on top of those, parents first.
	Loans  []Loan
	Guards []Guard
	Watch  Watch
	// OwnFiles are written to OwnDir, by name.
	OwnFiles map[string][]byte
	// HomeFiles are written to the empty home, by absolute path.
	HomeFiles map[string][]byte
	// Copies are the HomeFiles that stand for the user's own, so that a change to one is the task's work.
	Copies map[string][]byte
}

// Shows reports whether the box has the host's own file at a real path.
func (l *Layout) Shows(path string) bool {
	return l.mountOver(path).showsHost() && !l.hides(path)
}

// HasLink reports whether the box has the host's symlink at a path.
func (l *Layout) HasLink(path string) bool {
	return l.Shows(path) || slices.ContainsFunc(l.Mounts, func(m Mount) bool { return m.Kind == Link && m.Path == path })
}

// mountOver returns the mount that decides what a path holds, or the zero Mount.
func (l *Layout) mountOver(path string) Mount {
	var deepest Mount
	for _, m := range l.Mounts {
		if m.Kind != Link && hostpath.Within(path, m.Path) && len(m.Path) >= len(deepest.Path) {
			deepest = m
		}
	}
	return deepest
}

func (l *Layout) add(kind Kind, source, path string) {
	l.Mounts = append(l.Mounts, Mount{Kind: kind, Source: source, Path: path})
}

// orderMounts puts parents before children, and keeps the last mount that was added for each path.
func (l *Layout) orderMounts() {
	slices.Reverse(l.Mounts)
	slices.SortStableFunc(l.Mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	l.Mounts = slices.CompactFunc(l.Mounts, func(a, b Mount) bool { return a.Path == b.Path })
}
