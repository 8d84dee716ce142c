package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/postern/postern/internal/git/objects"
	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/review/checkout"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// carryStep brings over one name of the workspace.
type carryStep struct {
	name string
	// left is zero if the task removed the file.
	left tree.Info
	// merged is the file with the edits of both sides, if the user has edited it too.
	merged *patch.Blob
}

// listSteps lists the changes of the patch, and then those that it leaves out.
func (r *resumer) listSteps(touched []entry) ([]carryStep, error) {
	settled, err := r.changes.settled(r.fresh.roots[0].host, everyFile)
	if err != nil {
		return nil, err
	}
	if len(settled) > 0 {
		r.notes = append(r.notes, "the files that you have applied are as your checkout has them now")
	}
	maps.Copy(r.handled, settled)
	steps, err := r.stepsOfPatch()
	if err != nil {
		return nil, err
	}
	ignored, err := readJSON[[]entry](r.earlier.scratch.path(ignoredFile))
	if err != nil {
		return nil, err
	}
	_, tookIgnored, err := r.changes.wasAppliedTo(r.fresh.roots[0].path)
	for i, e := range slices.Concat(ignored, touched) {
		name := string(e.Path)
		isIgnored := i < len(ignored)
		isHandled := r.handled[name]
		r.handled[name] = true
		switch {
		case isHandled, isIgnored && tookIgnored:
			continue
		case r.isAsFound(e) && !r.earlier.isDisputed(name):
		case isIgnored || r.changes.LeftOut.mayHold(name):
			r.disputed = append(r.disputed, e.Path)
		default:
			continue // the task left it as it was, and the user has changed it
		}
		steps = append(steps, r.stepFor(name))
	}
	return steps, err
}

func (r *resumer) stepFor(name string) carryStep {
	left, _ := r.earlier.roots[0].left.Stat(name) // the patch has told of what cannot be seen
	if !left.HasContent() {
		left = tree.Info{}
	}
	return carryStep{name: name, left: left}
}

// isAsFound reports whether the checkout still has what the earlier task found at a name.
func (r *resumer) isAsFound(e entry) bool {
	now, err := r.earlier.roots[0].host.Stat(string(e.Path))
	if now.IsDir() {
		now = tree.Info{}
	}
	return err == nil && now == e.Before && !e.Unsure
}

// stepsOfPatch merges the patch with the checkout, as `apply` would.
func (r *resumer) stepsOfPatch() (steps []carryStep, err error) {
	for changes, err := range checkout.ByPath(context.Background(), r.changes.Each()) {
		if err != nil {
			return nil, err
		}
		name := changes[0].Path
		if r.handled[name] {
			continue
		}
		r.handled[name] = true
		if err := r.drafts[0].checkUnmounted(name); err != nil {
			return nil, err
		}
		step := r.stepFor(name)
		if patch.ModeOf(step.left) != changes[len(changes)-1].After {
			return nil, fmt.Errorf("its scratch folder no longer has %s as the patch does", safetext.Escape(name))
		}
		if r.changes.Unsure.mayHold(name) {
			r.disputed = append(r.disputed, wire.Text(name))
		} else if step.merged, err = r.merge(changes); err != nil {
			r.conflicts = append(r.conflicts, checkout.Conflict{Path: name, Reason: err.Error()})
			continue
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// merge returns nil if the result is the file that the task left.
func (r *resumer) merge(changes []patch.File) (*patch.Blob, error) {
	result, err := r.drafts[0].read(changes[0].Path)
	if err != nil || changes[0].Fits(result) || changes[len(changes)-1].Gives(result) {
		return nil, err
	}
	if r.isMerged {
		merged, err := r.mergeUncommitted(changes[len(changes)-1], result)
		if !errors.Is(err, errNoCommittedBase) {
			return merged, err
		}
	}
	for _, change := range changes {
		left := func() []byte { return r.changes.findLeft(change, objects.Store(r.fresh.roots[0].path)) }
		if result, err = change.Onto(result, left); err != nil {
			return nil, err
		}
	}
	return &result, nil
}

// take takes the steps that remove a file, or the others.
func (r *resumer) take(ctx context.Context, steps []carryStep, removals bool) error {
	d := r.drafts[0]
	for _, step := range steps {
		err := context.Cause(ctx)
		switch {
		case err != nil, step.left.Exists() == removals:
		case removals && !d.stat(step.name).IsDir():
			r.vacate(path.Dir(step.name))
			err = d.remove(step.name)
		case removals:
		case step.merged != nil:
			err = d.write(step.name, *step.merged, mergedPermissions(step))
		default:
			err = d.carry(step.name, step.left)
		}
		if errors.Is(err, errInTheWay) {
			r.conflicts = append(r.conflicts, checkout.Conflict{Path: step.name, Reason: err.Error()})
		} else if err != nil {
			return err
		}
	}
	return nil
}

// mergedPermissions are the task's, but for the executable bit, which either side may have changed.
func mergedPermissions(step carryStep) uint32 {
	permissions := step.left.Mode & readWriteBits
	if step.merged.Mode == patch.Executable {
		permissions |= permissions & 0o444 >> 2
	}
	return permissions
}

func (r *resumer) vacate(dir string) {
	for ; dir != "." && !r.vacated[dir]; dir = path.Dir(dir) {
		r.vacated[dir] = true
	}
}

// removeVacated removes the folders that the task removed, unless the user has put something in them.
func (r *resumer) removeVacated(odd []oddFolder) error {
	for _, folder := range odd {
		if folder.isRemoved {
			r.vacate(folder.name)
		}
	}
	d := r.drafts[0]
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(r.vacated))) {
		if left, _ := d.earlier.Stat(dir); left.IsDir() || !d.isEmptyFolder(dir) || d.isMounted(dir) {
			continue
		}
		if err := d.remove(dir); err != nil {
			return err
		}
	}
	return nil
}

// carryOddFolders makes the task's empty folders, and gives folders the permissions that it gave them.
func (r *resumer) carryOddFolders(odd []oddFolder) error {
	d := r.drafts[0]
	for _, folder := range odd {
		if folder.isRemoved || d.isMounted(folder.name) {
			continue
		}
		err := d.openFolder(folder.name)
		if err != nil && !errors.Is(err, errInTheWay) {
			return err
		}
		own, _ := d.host.Stat(folder.name)
		if err == nil && folder.left.IsDir() && own.Changed <= r.earlier.Started {
			d.modes[folder.name] = folder.left.Mode & 0o7777
		}
	}
	return nil
}
