package workspace

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/git/intake"
	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/review/checkout"
)

// This file finds where a branch of the task's commits differs from all that the task left, so that it can be named.

// isCommitted tells of each of the patch's files whether a commit has it as the task left it.
func (c *Changes) isCommitted(ctx context.Context, commit intake.Files) (map[string]bool, error) {
	verdicts := make(map[string]bool)
	for changes, err := range checkout.ByPath(ctx, c.Each()) {
		if err != nil {
			return nil, err
		}
		change := changes[len(changes)-1]
		verdicts[change.Path] = c.isStoredAs(change, commit[string(c.Prefix)+change.Path])
	}
	return verdicts, nil
}

// isStoredAs takes the zero File for one that a commit lacks.
func (c *Changes) isStoredAs(change patch.File, stored intake.File) bool {
	switch {
	case change.After == patch.Absent:
		return stored == intake.File{}
	case stored.Mode != strconv.FormatUint(uint64(change.After), 8):
		return false
	case change.AfterID == "" || change.AfterID == stored.ID:
		return true
	}
	left, err := c.readLeft(change.Path)
	return err == nil && holds(stored, patch.Blob{Mode: change.After, Content: left})
}

// holds reports whether a commit's file is a work tree's, as it is or as git converts it.
func holds(stored intake.File, file patch.Blob) bool {
	if file.Mode == patch.Absent || stored.Mode != strconv.FormatUint(uint64(file.Mode), 8) {
		return file.Mode == patch.Absent && stored == intake.File{}
	}
	change := patch.File{After: file.Mode, AfterID: stored.ID}
	isStored := func(form []byte) bool { return change.Gives(patch.Blob{Mode: file.Mode, Content: form}) }
	return isStored(file.Content) || slices.ContainsFunc(intake.StoredForms(file.Content), isStored)
}

// unbranched are the patch's files that a commit does not have as the task left them.
type unbranched struct{ uncommitted, inSubmodules List }

func (c *Changes) sortUnbranched(isCommitted map[string]bool, commit intake.Files) (u unbranched) {
	for _, file := range slices.Sorted(maps.Keys(isCommitted)) {
		switch {
		case isCommitted[file]:
		case commit.IsInSubmodule(string(c.Prefix) + file):
			u.inSubmodules.add(file)
		default:
			u.uncommitted.add(file)
		}
	}
	return u
}

// beyondPatch lists the files that the commits change and the patch does not. With
// `git commit -a`, a task commits the user's unfinished edits too.
func (c *Changes) beyondPatch(commits intake.Commits, inPatch map[string]bool) (list List) {
	names := slices.Concat(slices.Collect(maps.Keys(commits.Before)), slices.Collect(maps.Keys(commits.After)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		inWorkspace, isInside := strings.CutPrefix(name, string(c.Prefix))
		_, isShown := inPatch[inWorkspace]
		if commits.Before[name] != commits.After[name] && (!isInside || !isShown) {
			list.add(name)
		}
	}
	return list
}

// tagsAndNotes lists those that the task made or moved.
func (v *view) tagsAndNotes() (list List) {
	for _, ref := range v.movedRefs(v.refs(afterTask)) {
		if strings.HasPrefix(ref, "refs/tags/") || strings.HasPrefix(ref, "refs/notes/") {
			list.add(ref)
		}
	}
	return list
}

// otherRepositories lists the git folders, of submodules and the like, in which the task made commits.
func (v *view) otherRepositories() (list List) {
	for _, gitDir := range v.scratch.foldersWithCommits(v.state) {
		if gitDir != string(v.CommonDir) {
			list.add(strings.TrimPrefix(gitDir, string(v.Top)+"/"))
		}
	}
	return list
}
