// Package checkout changes the user's files as a patch says: all of them or none.
//
// An apply has three phases, and its journal tells which one it has reached:
//
//	staging  Each new file is written to a slot, in a staging folder beside its place.
//	         Nothing of the user's changes, so a full disk does no harm.
//	moving   Each file swaps places with its slot, so its name is never empty. A file that
//	         must keep its inode is rewritten instead, once a copy of it is staged.
//	done     The record notes the apply, and the staging folders go.
//
// An apply that ends before it is done is undone, by itself or else by the next
// command. Both go by what the files hold, so neither loses an edit made meanwhile.
package checkout

import (
	"context"
	"errors"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// Patch is what a task changed.
type Patch struct {
	// Files can be read more than once.
	Files iter.Seq2[patch.File, error]
	// Left returns a file's content as the task left it, or nil if that is lost.
	Left func(change patch.File) []byte
	// StatLeft describes a file or folder as the task left it. It gives the zero value if that is gone or lost.
	StatLeft func(path string) tree.Info
	// Folders had files when the task began, and get new ones. They must still be there.
	Folders map[string]bool
	// Ignored are the files that git ignores. A package manager may have linked
	// them to a store that other projects share, so their other names never change.
	Ignored map[string]bool
}

// Conflict is a file that keeps a patch from being applied.
type Conflict struct{ Path, Reason string }

// Conflicts is the error of a patch that does not fit the checkout.
type Conflicts []Conflict

func (c Conflicts) Error() string {
	lines := []string{"the checkout has changed in a conflicting way, so nothing was applied:"}
	for _, conflict := range c {
		lines = append(lines, "  "+safetext.Escape(conflict.Path)+": "+conflict.Reason)
	}
	return strings.Join(lines, "\n")
}

// Plan is what a patch would do to a checkout.
type Plan struct {
	// Files counts the files that change.
	Files int
	// Pristine is true if every file is exactly as the task found it.
	Pristine bool
	// Notes tell, a line each, what happens that the patch does not show.
	Notes []string

	checkout *tree.Tree
	patch    Patch
	steps    []*step // in the order in which they are taken
	// present are the files that the patch adds, and that the checkout has already.
	present map[tree.Info]bool
}

// NewPlan works out what a patch does to a checkout, or returns its Conflicts. It writes nothing.
func NewPlan(ctx context.Context, checkout *tree.Tree, source Patch) (*Plan, error) {
	p := &Plan{Pristine: true, checkout: checkout, patch: source, present: map[tree.Info]bool{}}
	var conflicts Conflicts
	for changes, err := range ByPath(ctx, source.Files) {
		if err != nil {
			return nil, err
		}
		if err := p.add(changes); err != nil {
			conflicts = append(conflicts, Conflict{changes[0].Path, err.Error()})
		}
	}
	p.Files = len(p.steps)
	conflicts = append(conflicts, p.addFolders()...)
	if len(conflicts) > 0 {
		return nil, conflicts
	}
	p.order()
	p.findMoves()
	if err := p.keepLinks(); err != nil {
		return nil, err
	}
	return p, p.checkAliases()
}

// findMoves pairs each new file with a removed one of the same content and mode, whose attributes it then keeps.
func (p *Plan) findMoves() {
	removed := make(map[fingerprint]*step)
	for _, s := range p.steps {
		if s.After == absent && s.found.Size > 0 && !s.found.IsLink() {
			removed[s.Before] = s
		}
	}
	for _, s := range p.steps {
		origin := removed[s.After]
		if s.Before == absent && origin != nil && s.mode == patch.ModeOf(origin.found) {
			s.origin = origin
		}
	}
}

// checkAliases is for folders that ignore case. There, a rename of "Notes" to
// "notes" would seem half done, and its other half would remove the file.
func (p *Plan) checkAliases() error {
	for _, s := range p.steps {
		if p.present[s.found] && !s.linked {
			return Conflicts{{s.name(), "the task renamed it, and this file system takes the two names for one"}}
		}
	}
	return nil
}

// ByPath keeps the two halves of a change of type together. It ends with an error when ctx does.
func ByPath(ctx context.Context, files iter.Seq2[patch.File, error]) iter.Seq2[[]patch.File, error] {
	return func(yield func([]patch.File, error) bool) {
		var group []patch.File
		for file, err := range files {
			if err := errors.Join(err, context.Cause(ctx)); err != nil {
				yield(nil, err)
				return
			}
			if len(group) > 0 && group[0].Path != file.Path {
				if !yield(group, nil) {
					return
				}
				group = nil
			}
			group = append(group, file)
		}
		if len(group) > 0 {
			yield(group, nil)
		}
	}
}

// add plans the step for one path, unless the checkout has the result already.
func (p *Plan) add(changes []patch.File) error {
	name := changes[0].Path
	found, current, err := p.read(name)
	if err != nil {
		return err
	}
	p.Pristine = p.Pristine && changes[0].Fits(current)
	result, err := p.resolve(changes, current)
	if err != nil {
		return err
	}
	if result.Equal(current) {
		p.present[found] = p.present[found] || found.Exists() && changes[0].Before == patch.Absent
		return nil
	}
	s := &step{Path: wire.Text(name), Before: fingerprintOf(current), After: fingerprintOf(result), mode: result.Mode}
	if current.Mode != patch.Absent {
		s.found = found
		s.Permissions = found.Mode & permissionBits
	}
	p.steps = append(p.steps, s)
	return nil
}

// read returns the checkout's file. A folder counts as no file.
func (p *Plan) read(name string) (found tree.Info, current patch.Blob, err error) {
	found, err = p.checkout.Stat(name)
	current.Mode = patch.ModeOf(found)
	if current.Mode != patch.Absent {
		current.Content, err = p.checkout.Read(name, patch.MaxFileSize)
	} else if found.Exists() && !found.IsDir() {
		err = errors.New("the checkout has a special file there")
	}
	return found, current, err
}

// resolve returns what the changes make of the checkout's file.
func (p *Plan) resolve(changes []patch.File, current patch.Blob) (result patch.Blob, err error) {
	if changes[len(changes)-1].Gives(current) {
		return current, nil
	}
	result = current
	for _, change := range changes {
		result, err = change.Onto(result, func() []byte { return p.patch.Left(change) })
		if err != nil {
			break
		}
	}
	return result, err
}

// order puts first the removals that make room, and last the other removals.
// So a file that the task moved has its new name before it loses the old one.
func (p *Plan) order() {
	taken := make(map[string]bool) // the places of new files, and those of new folders
	for _, s := range p.steps {
		if s.After != absent {
			taken[s.name()] = true
		}
	}
	rank := func(s *step) int {
		makesRoom := s.After == absent && topmost(s.name(), taken) != ""
		switch {
		case makesRoom && s.Before != bareFolder:
			return 0
		case makesRoom:
			return 1
		case s.After != absent:
			return 2
		}
		return 3
	}
	slices.SortStableFunc(p.steps, func(a, b *step) int { return rank(a) - rank(b) })
}

// topmost returns the first of a name's folders, or else the name, that is in the set. Otherwise it returns "".
func topmost(name string, set map[string]bool) (found string) {
	for ; name != "."; name = path.Dir(name) {
		if set[name] {
			found = name
		}
	}
	return found
}
