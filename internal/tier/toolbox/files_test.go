package toolbox

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/postern/postern/internal/box/hidden"
	"github.com/postern/postern/internal/sys/tree"
)

func TestNoPrivateEntryIsMissedInAFullFolder(t *testing.T) {
	dir := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	first := filepath.Join(dir, "first")
	must(os.WriteFile(first, nil, 0o600))
	fill := func(prefix string, count int) {
		for i := range count {
			must(os.Link(first, filepath.Join(dir, fmt.Sprint(prefix, i))))
		}
	}
	files, err := tree.Open(dir)
	must(err)
	defer files.Close()

	fill("other-", maxListed)
	fill("claude-", hidden.MaxMatches)
	if paths, err := listPrivate(files, "/"); err != nil || len(paths) != hidden.MaxMatches {
		t.Errorf("found %d of %d, with the error %v", len(paths), hidden.MaxMatches, err)
	}
	fill("codex-", 1)
	if _, err := listPrivate(files, "/"); err == nil {
		t.Error("more entries than can be hidden gave no error")
	}
}
