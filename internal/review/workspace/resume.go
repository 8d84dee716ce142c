package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/intake"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/checkout"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/flock"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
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
	vacated map[string]bool
	// isMerged says that the user's HEAD has the work of the earlier task's commits. The last of those has the files in committed.
	isMerged  bool
	committed intake.Files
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
	st.Merged = r.mergedCommits(ctx)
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
	if err := r.settleMerged(ctx); err != nil {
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
		return r.cureConflicts(describeConflicts(r.conflicts))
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
			carrier:   newCarrier(r.earlier.roots[i].left, root.left),
			modes:     make(map[string]uint32),
		})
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
