// Package layout decides what the box's file system holds. The root is built
// from a list, so whatever is not named here does not exist for the task.
package layout

import (
	"cmp"
	"path/filepath"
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
	Empty    Kind = iota + 1 // a writable tmpfs
	ReadOnly                 // Source, from the host
	System                   // as ReadOnly, and what only root may read is kept out
	Writable                 // Source, from the host
	Link                     // a symlink to Source
)

// Mount is one step in building the root.
type Mount struct {
	Kind         Kind
	Source, Path string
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
}

// Layout is a whole root.
type Layout struct {
	Mounts []Mount
	Guards []Guard
	// OwnFiles are written to OwnDir, by name.
	OwnFiles map[string][]byte
	// HomeFiles are written to the empty home, by absolute path.
	HomeFiles map[string][]byte
}

// Shows reports whether the box has the host's own file at a real path.
func (l *Layout) Shows(path string) bool {
	m := l.mountOver(path)
	return m.Kind != Empty && m.Source == m.Path && m.Kind != 0 &&
		!slices.ContainsFunc(l.Guards, func(g Guard) bool { return g.Kind == Hide && hostpath.Within(path, g.Path) })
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

// guard also pins each folder above the path that the task could rename, or
// it would move the guarded file aside and put its own in that place.
func (l *Layout) guard(g Guard) {
	l.Guards = append(l.Guards, g)
	for dir := filepath.Dir(g.Path); dir != "/"; dir = filepath.Dir(dir) {
		if m := l.mountOver(dir); m.Kind == Writable && m.Path != dir {
			l.Guards = append(l.Guards, Guard{Kind: Pin, Path: dir})
		}
	}
}

// finish puts parents before children, and keeps one entry for each path:
// the last mount, and the strongest guard.
func (l *Layout) finish() {
	slices.Reverse(l.Mounts)
	slices.SortStableFunc(l.Mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	l.Mounts = slices.CompactFunc(l.Mounts, func(a, b Mount) bool { return a.Path == b.Path })

	slices.SortFunc(l.Guards, func(a, b Guard) int { return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(b.Kind, a.Kind)) })
	l.Guards = slices.CompactFunc(l.Guards, func(a, b Guard) bool { return a.Path == b.Path })
	var hidden []string
	l.Guards = slices.DeleteFunc(l.Guards, func(g Guard) bool {
		covered := hostpath.WithinAny(g.Path, hidden)
		if g.Kind == Hide && !covered {
			hidden = append(hidden, g.Path)
		}
		return covered
	})
}

// HideUnreadable hides one more real path of a finished layout, unless a guard
// has it already or the task was given something in it.
func (l *Layout) HideUnreadable(path string) {
	guarded := func(g Guard) bool { return g.Path == path || g.Kind == Hide && hostpath.Within(path, g.Path) }
	granted := func(m Mount) bool { return m.Kind != System && hostpath.Within(m.Path, path) }
	if !slices.ContainsFunc(l.Guards, guarded) && !slices.ContainsFunc(l.Mounts, granted) {
		l.Guards = append(l.Guards, Guard{Kind: Hide, Path: path})
	}
}
