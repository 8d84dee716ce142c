package layout

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

func (b *builder) addGuards() error {
	for _, path := range slices.Concat(b.spec.Freeze, b.readInWritable) {
		if err := b.freeze(path); err != nil {
			return err
		}
	}
	ownDirs := []string{b.spec.Dirs.Config, b.spec.Dirs.State, b.spec.Dirs.Cache}
	for _, path := range slices.Concat(b.spec.Hide, ownDirs) {
		if err := b.hide(path, b.guard); err != nil {
			return err
		}
	}
	withoutPins := func(g Guard) { b.Guards = append(b.Guards, g) }
	for _, path := range b.spec.HideUnpinned {
		if err := b.hide(path, withoutPins); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) freeze(path string) error {
	trace, err := b.freezeLinks(path)
	if err != nil {
		return err
	}
	if trace.Exists && b.showsWritable(trace.Real) {
		b.guard(Guard{Kind: Freeze, Path: trace.Real})
	}
	return nil
}

func (b *builder) hide(path string, guard func(Guard)) error {
	trace, err := b.freezeLinks(path)
	switch {
	case err != nil:
		return err
	case hostpath.Within(b.spec.Workspace, trace.Real):
		return cure.With(fmt.Errorf("%s is hidden from the task, but holds the current folder", path),
			"Start in another folder, or hide less")
	case !trace.Exists || b.hides(trace.Real):
	case b.Shows(trace.Real):
		guard(Guard{Kind: Hide, Path: trace.Real})
	default:
		b.dropWithin(trace.Real)
	}
	return nil
}

// freezeLinks resolves a path, and keeps the task from changing the links on its way.
func (b *builder) freezeLinks(path string) (hostpath.Trace, error) {
	trace, err := hostpath.Resolve(path)
	if err != nil {
		return trace, err
	}
	for _, link := range trace.Links {
		if b.showsWritable(link) {
			b.guard(Guard{Kind: Freeze, Path: link})
		}
	}
	return trace, nil
}

func (l *Layout) showsWritable(path string) bool {
	return l.Shows(path) && l.mountOver(path).Kind == Writable
}

// hides reports whether a guard hides the path, or a folder above it.
func (l *Layout) hides(path string) bool {
	return slices.ContainsFunc(l.Guards, func(g Guard) bool {
		return g.Kind == Hide && hostpath.Within(path, g.Path)
	})
}

// dropWithin takes out the parts of a folder that is not shown as a whole.
// Their guards go too, since nothing is left to mount them on.
func (l *Layout) dropWithin(dir string) {
	l.Mounts = slices.DeleteFunc(l.Mounts, func(m Mount) bool {
		return m.showsHost() && hostpath.Within(m.Path, dir)
	})
	l.Guards = slices.DeleteFunc(l.Guards, func(g Guard) bool { return hostpath.Within(g.Path, dir) })
}

// guard also pins each folder above the path that the task could rename, or
// it would move the guarded file aside and put its own in that place.
func (l *Layout) guard(g Guard) {
	l.Guards = append(l.Guards, g)
	for dir := filepath.Dir(g.Path); dir != "/"; dir = filepath.Dir(dir) {
		over := l.mountOver(dir)
		isLent := slices.ContainsFunc(l.Loans, func(loan Loan) bool { return loan.Writable && loan.Path == over.Path })
		if (over.Kind == Writable || isLent) && over.Path != dir {
			l.Guards = append(l.Guards, Guard{Kind: Pin, Path: dir})
		}
	}
}

// orderGuards puts parents before children, keeps the strongest guard of each
// path, and drops those inside a hidden folder.
func (l *Layout) orderGuards() {
	slices.SortFunc(l.Guards, func(a, b Guard) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(b.Kind, a.Kind))
	})
	strongest := slices.CompactFunc(l.Guards, func(a, b Guard) bool { return a.Path == b.Path })
	l.Guards = nil
	var hidden []string
	for _, g := range strongest {
		if hostpath.WithinAny(g.Path, hidden) {
			continue
		}
		l.Guards = append(l.Guards, g)
		if g.Kind == Hide {
			hidden = append(hidden, g.Path)
		}
	}
}

// HideUnreadable hides one more real path of a finished layout, unless a guard
// has it already or the task was given something in it.
func (l *Layout) HideUnreadable(path string) {
	guarded := slices.ContainsFunc(l.Guards, func(g Guard) bool { return g.Path == path })
	granted := slices.ContainsFunc(l.Mounts, func(m Mount) bool {
		return m.Kind != System && hostpath.Within(m.Path, path)
	})
	if !guarded && !granted && !l.hides(path) {
		l.Guards = append(l.Guards, Guard{Kind: Hide, Path: path})
	}
}
