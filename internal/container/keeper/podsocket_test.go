package keeper

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPodSocketReplacesALinkAndLeavesItsTargetAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	must(t, os.Mkdir(dir, 0o700))
	target := filepath.Join(t.TempDir(), "private")
	must(t, os.WriteFile(target, nil, 0o600))
	must(t, os.Symlink(target, filepath.Join(dir, podSocket)))
	before, err := os.Getwd()
	must(t, err)

	listener, err := listenForGateway(dir)
	must(t, err)
	defer listener.Close()

	for path, want := range map[string]fs.FileMode{filepath.Join(dir, podSocket): fs.ModeSocket | 0o666, target: 0o600} {
		info, err := os.Lstat(path)
		must(t, err)
		if info.Mode() != want {
			t.Errorf("%s has the mode %s, want %s", path, info.Mode(), want)
		}
	}
	after, err := os.Getwd()
	if after != before {
		t.Errorf("the process moved to %s (%v)", after, err)
	}
}
