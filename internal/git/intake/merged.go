package intake

import (
	"context"
	"slices"
	"strings"
)

// Merged returns the files of a commit if HEAD has its work, in the repository that
// holds a folder: because it leads to the commit, or to a squashed or rebased form of it.
func Merged(ctx context.Context, dir, commit string) (files Files, isMerged bool) {
	user, err := openUsers(dir)
	if err != nil || !isID(commit) {
		return nil, false
	}
	base, err := user.text(ctx, "", "merge-base", commit, "HEAD")
	if err != nil || base != commit && !user.hasRewritten(ctx, base, commit) {
		return nil, false
	}
	files, err = user.listFiles(ctx, commit)
	return files, err == nil
}

// History returns the ids of a commit and its latest ancestors, in the repository that holds a folder, or none if git fails.
func History(ctx context.Context, dir, commit string) []string {
	user, err := openUsers(dir)
	if err != nil || !isID(commit) {
		return nil
	}
	// Git packs its objects before one task has left that many commits in loose files.
	ids, err := user.text(ctx, "", "rev-list", "--max-count=10000", commit, "--")
	if err != nil {
		return nil
	}
	return strings.Fields(ids)
}

// hasRewritten reports whether HEAD's commits since base make the changes that lead to a commit, in one or one by one.
func (r repository) hasRewritten(ctx context.Context, base, commit string) bool {
	users := r.patchIDs(ctx, r.commitsBetween(ctx, base, "HEAD"))
	hasAll := func(ids []string) bool {
		return len(ids) > 0 && !slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(users, id) })
	}
	return hasAll(r.patchIDs(ctx, commit+" "+base)) || hasAll(r.patchIDs(ctx, r.commitsBetween(ctx, base, commit)))
}

// commitsBetween returns a line for each commit that is no merge, or "" if git fails.
func (r repository) commitsBetween(ctx context.Context, base, tip string) string {
	commits, err := r.text(ctx, "", "rev-list", "--no-merges", base+".."+tip, "--")
	if err != nil {
		return ""
	}
	return commits
}

// patchIDs returns digests of the commits' changes, or none if git fails. A line may name a parent after the commit.
// They leave out the lines around a change, where the user's branch may differ. No diff driver runs.
func (r repository) patchIDs(ctx context.Context, commits string) (ids []string) {
	patches, err := r.text(ctx, commits+"\n", "diff-tree", "--stdin", "--patch", "--unified=0", "--full-index", "--no-ext-diff", "--no-textconv")
	if err != nil {
		return nil
	}
	listing, err := r.text(ctx, patches+"\n", "patch-id", "--stable")
	if err != nil {
		return nil
	}
	for line := range strings.Lines(listing) {
		id, _, _ := strings.Cut(line, " ")
		ids = append(ids, id)
	}
	return ids
}
