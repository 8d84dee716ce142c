package intake

import (
	"context"
	"strings"
)

// File is a file of a commit.
type File struct{ Mode, ID string }

// Files are those of a commit, by their paths from the top of the repository.
type Files map[string]File

// listFiles is bounded, since a few small trees can stand for any number of files.
func (r repository) listFiles(ctx context.Context, commit string) (Files, error) {
	listing, err := r.text(ctx, "", "ls-tree", "-r", "-t", "-z", "--full-tree", commit)
	if err != nil {
		return nil, err
	}
	if strings.Count(listing, "\x00") > maxObjects {
		return nil, ErrTooLarge
	}
	files := make(Files)
	for line := range strings.SplitSeq(listing, "\x00") {
		facts, path, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(facts); len(fields) == 3 && fields[1] != "tree" {
			files[path] = File{Mode: fields[0], ID: fields[2]}
		}
	}
	return files, nil
}

// Merged returns the files of a commit if HEAD leads to it, in the repository that holds a folder.
func Merged(ctx context.Context, dir, commit string) (files Files, isMerged bool) {
	user, err := openUsers(dir)
	if err != nil || !isID(commit) {
		return nil, false
	}
	if _, err := user.text(ctx, "", "merge-base", "--is-ancestor", commit, "HEAD"); err != nil {
		return nil, false
	}
	files, err = user.listFiles(ctx, commit)
	return files, err == nil
}
