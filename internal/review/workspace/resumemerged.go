package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/postern/postern/internal/git/intake"
	"github.com/postern/postern/internal/git/merge"
	"github.com/postern/postern/internal/git/objects"
	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/sys/cure"
)

// This file resumes a run whose commits the user has taken as a branch, and merged.

// settleMerged treats committed files as applied if the user has merged the task's commits.
func (r *resumer) settleMerged(ctx context.Context) error {
	checkout := r.earlier.taskCheckout()
	if !r.changes.Commits || !checkout.hasMoved || !r.earlier.userMovedHead() {
		return nil
	}
	r.committed, r.isMerged = intake.Merged(ctx, r.fresh.roots[0].path, checkout.commit)
	if !r.isMerged {
		return nil
	}
	isCommitted, err := r.changes.isCommitted(ctx, r.committed)
	maps.Copy(r.handled, isCommitted)
	return err
}

// mergedCommits returns the earlier tasks' commits that are no longer news. Their
// files are carried all the same, since the user's git may drop what it has squashed.
func (r *resumer) mergedCommits(ctx context.Context) []string {
	ids := slices.Clone(r.earlier.Merged)
	if r.isMerged {
		ids = append(ids, intake.History(ctx, r.fresh.roots[0].path, r.earlier.taskCheckout().commit)...)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return !r.fresh.hasLooseObject(id) })
}

// hasLooseObject reports whether the scratch folder has an object in a file of its own.
func (v *view) hasLooseObject(id string) bool {
	root, name, found := v.locate(string(v.CommonDir) + "/objects/" + id[:2] + "/" + id[2:])
	if !found {
		return false
	}
	info, _ := root.left.Stat(name)
	return info.HasContent() && info.Changed > v.Started
}

// mergeUncommitted is merge for what the task did to a file after its last commit, which the user has merged.
// If it cannot tell, it returns errNoCommittedBase.
func (r *resumer) mergeUncommitted(change patch.File, current patch.Blob) (*patch.Blob, error) {
	stored := r.committed[string(r.changes.Prefix)+change.Path]
	if holds(stored, current) {
		return nil, nil
	}
	isText := func(b patch.Blob) bool {
		return b.Content != nil && b.Mode != patch.Symlink && !bytes.Contains(b.Content, []byte{0})
	}
	left, err := r.changes.readLeft(change.Path)
	if err != nil || stored.ID == "" || stored.ID == change.BeforeID {
		return nil, errNoCommittedBase
	}
	base := objects.Store(r.fresh.roots[0].path).Read(stored.ID, patch.MaxFileSize)
	if base == nil || !isText(current) || !isText(patch.Blob{Mode: change.After, Content: left}) {
		return nil, errNoCommittedBase
	}
	current.Content, err = merge.Merge(base, current.Content, left)
	if err != nil {
		return nil, fmt.Errorf("changed since the task's last commit both by the task and in the checkout, %w", err)
	}
	if stored.Mode != strconv.FormatUint(uint64(change.After), 8) {
		current.Mode = change.After
	}
	return &current, nil
}

var errNoCommittedBase = errors.New("the task's commit has no text to merge from")

// cureConflicts says how to go on.
func (r *resumer) cureConflicts(err error) error {
	err = cure.With(err, "Set your own edits to those files aside, as with `git stash`, and try again")
	if !r.earlier.userMovedHead() {
		return err
	}
	if r.changes.Commits && !r.isMerged {
		return cure.With(err, "If you have committed them, take the task's commits with `postern apply --branch NAME %s`, "+
			"and first `git merge NAME`; if your commits have that work already, `git merge -s ours NAME`", Ref(r.changes.rec.Dir))
	}
	return cure.With(err, "If you have committed them, put back the former files for now, with `git restore --source=COMMIT PATH`")
}
