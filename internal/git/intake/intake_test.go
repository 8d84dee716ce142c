package intake

import (
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
)

func TestOnlyObjectFilesAreTaken(t *testing.T) {
	loose := "objects/ab/" + strings.Repeat("c", 38)
	large := strings.Repeat("c", 64)
	for name, want := range map[string]bool{
		loose: true, "objects/ab/" + strings.Repeat("c", 62): true, "objects/pack/pack-1.pack": true, "lfs/objects/cc/cc/" + large: true,
		"objects/info/alternates": false, "objects/pack/pack-1.idx": false, "objects/pack/multi-pack-index": false,
		"objects/ab/tmp_obj_1": false, "../" + loose: false, "lfs/objects/cc/dd/" + large: false, "hooks/" + large: false, "lfs/objects/c": false,
	} {
		if Wants(name) != want {
			t.Errorf("Wants(%q) is not %v", name, want)
		}
	}
}

func TestInputAndOutputAreBounded(t *testing.T) {
	dir := t.TempDir()
	if output, err := exec.Command("git", "init", "-q", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	in, err := Begin(t.Context(), dir, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := in.Add(t.Context(), "objects/pack/pack-1.pack", strings.NewReader(""), maxBytes+1); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a huge file gives %v", err)
	}
	if err := in.checked.stream(t.Context(), nil, io.Discard, 3, "version"); !errors.Is(err, ErrTooLarge) {
		t.Errorf("too much output gives %v", err)
	}
}
