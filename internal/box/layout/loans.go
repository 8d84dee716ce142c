package layout

import (
	"maps"
	"slices"

	"github.com/postern/postern/internal/sys/hostpath"
)

// StagedLender is where the helper of a box with Loans finds the lender's root, in its own mount namespace.
const StagedLender = Staging + "/lender"

// Loan shows at Path what another box, the lender, has there. That is how two boxes have
// one overlay, one server of git's folder or one /tmp. No symlink is followed to mount it,
// and what is read-only or hidden for the lender stays so.
type Loan struct {
	Path     string
	Writable bool
	// Alone leaves out the lender's mounts below Path.
	Alone bool
}

// Clone returns a copy that can be changed.
func (l *Layout) Clone() *Layout {
	c := *l
	c.Mounts = slices.Clone(l.Mounts)
	c.Guards = slices.Clone(l.Guards)
	c.Loans = slices.Clone(l.Loans)
	c.OwnFiles = maps.Clone(l.OwnFiles)
	c.HomeFiles = maps.Clone(l.HomeFiles)
	c.Copies = maps.Clone(l.Copies)
	return &c
}

// LimitTo takes out the host's files that outer does not show, and hides what outer hides.
func (l *Layout) LimitTo(outer *Layout) {
	l.Mounts = slices.DeleteFunc(l.Mounts, func(m Mount) bool {
		return m.showsHost() && m.Kind != System && !outer.Shows(m.Path)
	})
	for _, g := range outer.Guards {
		if g.Kind == Hide && l.Shows(g.Path) {
			l.guard(g)
		}
	}
	l.orderGuards()
	rules, outers := &l.Watch.Rules, outer.Watch.Rules
	if !l.Watch.IsNeeded() {
		l.Watch.Apart = outer.Watch.Apart
		*rules = l.HiddenRules()
		rules.Paths = nil
	}
	rules.Paths = unite(rules.Paths, outers.Paths)
	rules.Patterns = unite(rules.Patterns, outers.Patterns)
}

func unite[T comparable](own, more []T) []T {
	united := slices.Clone(own)
	for _, item := range more {
		if !slices.Contains(own, item) {
			united = append(united, item)
		}
	}
	return united
}

// HideToo hides more real paths of a finished layout.
func (l *Layout) HideToo(paths []string) {
	for _, path := range paths {
		l.guard(Guard{Kind: Hide, Path: path})
	}
	l.orderGuards()
}

// WritableHostFolders returns the host's folders that the box can write to under their own paths.
func (l *Layout) WritableHostFolders() []string {
	var folders []string
	for _, m := range l.Mounts {
		if m.Kind == Writable && m.showsHost() {
			folders = append(folders, m.Path)
		}
	}
	return folders
}

// BorrowWithin turns the mounts of the host's files in some folders into Loans. A task can write
// to those folders, so the host's paths there may lead anywhere by now. find says what the lender has at a path.
func (l *Layout) BorrowWithin(folders []string, find func(path string) (exists, isFolder bool)) {
	l.Served = nil // they come with the loans
	for _, m := range slices.Clone(l.Mounts) {
		if !m.showsHost() || !hostpath.WithinAny(m.Path, folders) {
			continue
		}
		l.Mounts = slices.DeleteFunc(l.Mounts, func(other Mount) bool { return other == m })
		if exists, isFolder := find(m.Path); exists {
			l.Borrow(Loan{Path: m.Path, Writable: m.Kind == Writable}, isFolder)
		}
	}
}

// Borrow adds a loan, and its mount point if the box would have none.
func (l *Layout) Borrow(loan Loan, isFolder bool) {
	isLent := slices.ContainsFunc(l.Loans, func(other Loan) bool { return !other.Alone && hostpath.Within(loan.Path, other.Path) })
	if over := l.mountOver(loan.Path); !isLent && over.Path != loan.Path && !over.showsHost() {
		point := Mount{Kind: Point, Path: loan.Path}
		if !isFolder {
			point.Source = StagedOwnDir + "/" + EmptyFile
		}
		l.Mounts = append(l.Mounts, point)
		l.orderMounts()
	}
	// Parents come before their children.
	i := slices.IndexFunc(l.Loans, func(other Loan) bool { return other.Path > loan.Path })
	if i < 0 {
		i = len(l.Loans)
	}
	l.Loans = slices.Insert(l.Loans, i, loan)
}

// MountsBelow returns the topmost of the box's own mounts inside a folder.
func (l *Layout) MountsBelow(folder string) []string {
	var paths []string
	for _, m := range l.Mounts {
		isOwn := m.Kind != Link && m.Kind != Point
		if isOwn && m.Path != folder && hostpath.Within(m.Path, folder) && !hostpath.WithinAny(m.Path, paths) {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// HasMountWithin reports whether a path is a mount's place, or on the way to one.
func (l *Layout) HasMountWithin(path string) bool {
	return slices.ContainsFunc(l.Mounts, func(m Mount) bool { return hostpath.Within(m.Path, path) })
}

// AddLink puts a symlink at a path of a finished layout, if that is vacant.
func (l *Layout) AddLink(target, path string) {
	if l.IsVacant(path) {
		l.add(Link, target, path)
		l.orderMounts()
	}
}
