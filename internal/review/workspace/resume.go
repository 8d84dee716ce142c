package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/objects"
	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/checkout"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/flock"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// A resumed run begins as any other, from the workspace as it is now. The earlier task's changes are then
// made again in the new scratch folder, as if the new task had made them. So its patch covers both runs,
// it never undoes what the user did in between, and neither record needs the other afterwards.

// CheckResumable says why a run in a workspace cannot go on with an earlier one, if it cannot.
func CheckResumable(rec record.Record, workspace string) error {
	if err := checkEnded(rec); err != nil {
		return err
	}
	if !hostpath.Exists(scratchOf(rec.Dir).path(stateFile)) {
		return cure.With(fmt.Errorf("run %s has no files to go on with: they were discarded, or its task never started", rec.ID),
			"Start afresh with --disposable; `postern diff %s` shows any patch that the record has", Ref(rec.Dir))
	}
	place := PlaceOf(rec)
	switch {
	case place.IsLost():
		return cure.With(fmt.Errorf("run %s was made in %s, and that folder has been moved or replaced", rec.ID, place.Path),
			"Change to its new place")
	case !place.is(workspace):
		return cure.With(fmt.Errorf("run %s was made in %s, and this is another folder", rec.ID, place.Path), "Change to that one")
	}
	return nil
}

// resumer makes an earlier run's changes in a fresh scratch folder.
type resumer struct {
	changes *Changes
	earlier *view
	fresh   *view
	drafts  []*draft // for each root
	// handled are the names in the workspace that need no more work.
	handled map[string]bool
	// vacated are the folders from which something was removed.
	vacated   map[string]bool
	conflicts checkout.Conflicts
	disputed  []wire.Text
	notes     []string
}

// resume fills the scratch folder, completes its state, and returns what the user should know.
func (s scratch) resume(ctx context.Context, st *state, spec Spec) (notes []string, err error) {
	rec := *spec.Resume
	r := &resumer{handled: map[string]bool{}, vacated: map[string]bool{}}
	if r.changes, err = Open(rec); err != nil {
		return nil, err
	}
	defer r.changes.Close()
	unlock, err := flock.Wait(ctx, rec.Dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := CheckResumable(rec, spec.Workspace); err != nil {
		return nil, err
	}
	if r.earlier, err = scratchOf(hostpath.Real(rec.Dir)).view(); err != nil {
		return nil, err
	}
	defer r.earlier.close()
	if r.fresh, err = s.viewOf(*st); err != nil {
		return nil, err
	}
	defer r.fresh.close()
	// What is carried must count as written during the run.
	if err := s.awaitTickAfter(st.Started); err != nil {
		return nil, err
	}
	if err := r.carryAll(ctx, slices.Concat(spec.Mounted, spec.Hidden)); err != nil {
		return nil, err
	}
	st.Resumes = wire.Text(hostpath.Real(rec.Dir))
	st.FirstStarted = r.earlier.firstStarted()
	st.Disputed = r.disputed
	slices.Sort(st.Disputed)
	return r.notes, r.earlier.scratch.noteSuccessor(spec.Record)
}

func (r *resumer) carryAll(ctx context.Context, mounted []string) error {
	if err := r.openDrafts(mounted); err != nil {
		return err
	}
	found, err := r.earlier.walk(new(Summary))
	if err != nil {
		return err
	}
	steps, err := r.listSteps(found.found)
	if err != nil {
		return err
	}
	// Removals go first, since a folder may have taken the place of a file, or a file that of a folder.
	if err := r.take(ctx, steps, true); err != nil {
		return err
	}
	if err := r.carryGit(ctx, found.gitFolders); err != nil {
		return err
	}
	if err := r.removeVacated(found.oddFolders); err != nil {
		return err
	}
	if err := r.take(ctx, steps, false); err != nil {
		return err
	}
	if len(r.conflicts) > 0 {
		return cure.With(describeConflicts(r.conflicts), "Set your own edits to those files aside, as with `git stash`, and try again")
	}
	err = r.carryOddFolders(found.oddFolders)
	for _, d := range r.drafts {
		err = errors.Join(err, d.close())
	}
	r.noteUnhidden()
	return err
}

func (r *resumer) openDrafts(mounted []string) error {
	isSameFolder := func(earlier, fresh root) bool { return earlier.host.Path(".") == fresh.path }
	if !slices.EqualFunc(r.earlier.roots, r.fresh.roots, isSameFolder) || r.earlier.format() != r.fresh.format() {
		return cure.With(errors.New("the workspace is no longer in the same place in the same repository"),
			"Apply that run, and start afresh with --disposable")
	}
	for i, root := range r.fresh.roots {
		isOutside := func(path string) bool { return !hostpath.Within(path, root.path) }
		r.drafts = append(r.drafts, &draft{
			root:      root,
			isOverlay: r.fresh.Method == Overlay,
			mounted:   slices.DeleteFunc(slices.Clone(mounted), isOutside),
			hidden:    slices.DeleteFunc(wire.Convert[string](r.fresh.Hidden), isOutside),
			earlier:   r.earlier.roots[i].left,
			modes:     make(map[string]uint32),
		})
	}
	return nil
}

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

// noteUnhidden tells of the workspace's files that only the earlier run hid, since no flag is inherited.
func (r *resumer) noteUnhidden() {
	var open List
	hidden := wire.Convert[string](r.fresh.Hidden)
	for _, full := range wire.Convert[string](r.earlier.Hidden) {
		isRecord := hostpath.Within(string(r.earlier.scratch), full)
		if hostpath.Within(full, r.fresh.roots[0].path) && !isRecord && hostpath.Exists(full) && !hostpath.WithinAny(full, hidden) {
			open.add(full)
		}
	}
	if open.Count > 0 {
		r.notes = append(r.notes, "the earlier run hid "+open.brief()+", and this one does not; give --hide again for that")
	}
}

func describeConflicts(conflicts checkout.Conflicts) error {
	lines := []string{"the checkout has changed since in a conflicting way:"}
	for _, conflict := range conflicts[:min(len(conflicts), maxListed)] {
		lines = append(lines, "  "+safetext.Escape(conflict.Path)+": "+conflict.Reason)
	}
	return errors.New(strings.Join(lines, "\n"))
}
