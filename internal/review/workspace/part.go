package workspace

import (
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// selection says which of a patch's files are meant.
type selection func(name string) bool

func everyFile(string) bool { return true }

func (s selection) of(files iter.Seq2[patch.File, error]) iter.Seq2[patch.File, error] {
	return func(yield func(patch.File, error) bool) {
		for file, err := range files {
			if (err != nil || s(file.Path)) && !yield(file, err) {
				return
			}
		}
	}
}

// outline is what choosing a part needs to know of a patch.
type outline struct {
	names map[string]bool
	// removed and added list the files by their content.
	removed, added map[string][]string
	isRemoved      map[string]bool
}

func (c *Changes) outline() (outline, error) {
	o := outline{names: map[string]bool{}, removed: map[string][]string{}, added: map[string][]string{}, isRemoved: map[string]bool{}}
	for file, err := range c.Each() {
		if err != nil {
			return o, err
		}
		o.names[file.Path] = true
		o.isRemoved[file.Path] = file.After == patch.Absent
		switch {
		case !file.Binary && file.Added+file.Removed == 0: // empty files are all alike
		case file.After == patch.Absent:
			o.removed[file.BeforeID] = append(o.removed[file.BeforeID], file.Path)
		case file.Before == patch.Absent:
			o.added[file.AfterID] = append(o.added[file.AfterID], file.Path)
		}
	}
	return o, nil
}

// choose returns the files at or under the paths, and those that must go with them.
func (c *Changes) choose(o outline, paths []string, say func(string)) (map[string]bool, error) {
	chosen := make(map[string]bool)
	for _, only := range paths {
		matches := false
		for name := range o.names {
			if only == "." || hostpath.Within(name, only) {
				chosen[name] = true
				matches = true
			}
		}
		if matches {
			continue
		}
		err := cure.With(fmt.Errorf("the patch changes nothing at %s, so nothing was applied", only),
			"`postern diff --stat %s` lists its files", Ref(c.rec.Dir))
		if c.Ignored.Count > 0 {
			err = cure.With(err, "A file that git ignores needs --ignored too")
		}
		return nil, err
	}
	for _, name := range o.completeMoves(chosen) {
		say("also taking " + safetext.Escape(name) + ", which is the other half of a move")
	}
	for _, name := range o.makeRoom(chosen) {
		say("also taking the removal of " + safetext.Escape(name) + ", which is in the way")
	}
	return chosen, nil
}

// completeMoves adds the other half of each move, and returns what it added.
func (o outline) completeMoves(chosen map[string]bool) (more []string) {
	for id, from := range o.removed {
		to := o.added[id]
		for _, name := range from {
			target, isMoved := movedTo(name, to)
			isOnlyPair := len(from) == 1 && len(to) == 1
			switch {
			case isMoved && chosen[name] && !chosen[target]:
				more = append(more, target)
			case isOnlyPair && chosen[target] && !chosen[name]:
				more = append(more, name)
			}
		}
	}
	return addAll(chosen, more)
}

// movedTo picks the likeliest new name of a removed file, among the added files of the same content.
func movedTo(removed string, added []string) (name string, found bool) {
	if len(added) == 0 {
		return "", false
	}
	i := slices.IndexFunc(added, func(name string) bool { return path.Base(name) == path.Base(removed) })
	return added[max(i, 0)], true
}

// makeRoom adds the removal of each file whose name a chosen file needs for a folder, and returns what it added.
func (o outline) makeRoom(chosen map[string]bool) (more []string) {
	for name := range chosen {
		for dir := path.Dir(name); dir != "." && !o.isRemoved[name]; dir = path.Dir(dir) {
			if o.isRemoved[dir] && !chosen[dir] {
				more = append(more, dir)
			}
		}
	}
	return addAll(chosen, more)
}

func addAll(set map[string]bool, names []string) []string {
	for _, name := range names {
		set[name] = true
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// takenParts returns the files that `apply --only` has brought to a checkout.
func (c *Changes) takenParts(dir string) (map[string]bool, error) {
	parts, err := record.ReadParts(c.rec.Dir)
	isOwn := PlaceOf(c.rec).is(dir)
	taken := make(map[string]bool)
	for _, part := range parts {
		if to := string(part.Checkout); to == dir || isOwn && to == c.rec.Workspace {
			addAll(taken, wire.Convert[string](part.Files))
		}
	}
	return taken, err
}

// settled returns the selected files that were applied to a checkout, and so are the user's now.
// If the user has put every one of them back as the task found it, there are none.
func (c *Changes) settled(files *tree.Tree, selected selection) (map[string]bool, error) {
	applied, _, err := c.wasAppliedTo(files.Path("."))
	if err != nil {
		return nil, err
	}
	taken, err := c.takenParts(files.Path("."))
	if err != nil || !applied && len(taken) == 0 {
		return nil, err
	}
	maps.DeleteFunc(taken, func(name string, _ bool) bool { return !selected(name) })
	seen := make(map[string]bool)
	isPutBack := true
	for file, err := range selected.of(c.Each()) {
		if err != nil {
			return nil, err
		}
		isTaken := taken[file.Path] || applied && !c.ignoredPaths[file.Path]
		if isTaken && !seen[file.Path] { // a change of type has two halves
			seen[file.Path] = true
			taken[file.Path] = true
			isPutBack = isPutBack && isAsBefore(files, file)
		}
	}
	if isPutBack && len(seen) > 0 {
		return nil, nil
	}
	return taken, nil
}

func isAsBefore(files *tree.Tree, change patch.File) bool {
	info, err := files.Stat(change.Path)
	current := patch.Blob{Mode: patch.ModeOf(info)}
	if current.Mode != patch.Absent {
		current.Content, err = files.Read(change.Path, patch.MaxFileSize)
	}
	return err == nil && change.Fits(current)
}

// portion is the share of a patch that one apply takes.
type portion struct {
	selected selection
	outcome  record.Outcome
	// waiting counts the files that are still to be taken afterwards.
	waiting uint64
}

// portionFor leaves out the files that were not asked for, and those that were taken as a part before.
func (c *Changes) portionFor(files *tree.Tree, target Target) (portion, error) {
	application := record.Application{Checkout: wire.Text(target.Dir), Ignored: c.withIgnored, LeftOut: c.LeftOut.Count > 0}
	p := portion{selected: everyFile, outcome: record.Outcome{Application: application}}
	taken, err := c.takenParts(target.Dir)
	if err != nil || len(target.Only)+len(taken) == 0 {
		return p, err
	}
	o, err := c.outline()
	if err != nil {
		return p, err
	}
	chosen := maps.Clone(o.names)
	if len(target.Only) > 0 {
		if chosen, err = c.choose(o, target.Only, target.Say); err != nil {
			return p, err
		}
	}
	p.selected = func(name string) bool { return chosen[name] }
	applied, withIgnored, err := c.wasAppliedTo(target.Dir)
	if err != nil {
		return p, err
	}
	p.outcome.Part = wire.Convert[wire.Text](slices.Sorted(maps.Keys(chosen)))
	for name := range o.names {
		wasApplied := applied && (withIgnored || !c.ignoredPaths[name])
		if !chosen[name] && !taken[name] && !wasApplied {
			p.waiting++
			p.outcome.IsPartial = p.outcome.IsPartial || !c.ignoredPaths[name]
			p.outcome.Ignored = p.outcome.Ignored && !c.ignoredPaths[name]
		}
	}
	settled, err := c.settled(files, func(name string) bool { return chosen[name] && taken[name] })
	before := len(chosen)
	maps.DeleteFunc(chosen, func(name string, _ bool) bool { return settled[name] })
	if skipped := before - len(chosen); skipped > 0 {
		target.Say("passing over " + notice.Count(uint64(skipped), "file") + " that you have applied already")
	}
	return p, err
}
