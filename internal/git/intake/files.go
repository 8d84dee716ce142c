package intake

import (
	"context"
	"path"
	"strings"
)

// File is a file of a commit.
type File struct{ Mode, ID string }

// Files are those of a commit, by their paths from the top of the repository.
type Files map[string]File

// IsInSubmodule reports whether a path lies in a folder for which the commit names another repository's commit.
func (f Files) IsInSubmodule(file string) bool {
	for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
		if f[dir].Mode == "160000" {
			return true
		}
	}
	return false
}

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
		facts, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(facts); len(fields) == 3 && fields[1] != "tree" {
			files[name] = File{Mode: fields[0], ID: fields[2]}
		}
	}
	return files, nil
}
