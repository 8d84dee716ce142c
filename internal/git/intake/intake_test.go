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

// newRepository runs a script in a new repository, and returns its folder and what the script printed.
func newRepository(t *testing.T, script string) (dir, output string) {
	t.Helper()
	dir = t.TempDir()
	cmd := exec.Command("sh", "-ec", `git init -q -b main; git config user.name T; git config user.email t@example.com
seq 9 > lines; git add .; git commit -qm first; `+script)
	cmd.Dir = dir
	cmd.Env = append(inertEnv(), "GIT_CONFIG_GLOBAL=/dev/null")
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return dir, strings.TrimSpace(string(printed))
}

func TestTheFilesOfEveryCommitAreBounded(t *testing.T) {
	// Each level has ten of the one below, and the last commit has none of them.
	const script = `tree=$(git rev-parse HEAD^{tree})
for level in $(seq $levels); do tree=$(for i in $(seq 10); do printf '040000 tree %s\t%s\n' $tree $i; done | git mktree); done
git commit-tree -m last -p $(git commit-tree -m many -p HEAD $tree) $(git mktree </dev/null)`
	for levels, want := range map[string]error{"5": nil, "6": ErrTooLarge, "30": ErrTooLarge} {
		dir, commit := newRepository(t, "levels="+levels+"; "+script)
		in, err := Begin(t.Context(), dir, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := in.Check(t.Context(), commit); !errors.Is(err, want) {
			t.Errorf("%s levels give %v, want %v", levels, err, want)
		}
	}
}

func TestEachWayOfMergingCounts(t *testing.T) {
	const diverge = `git switch -qc work; sed -i s/5/five/ lines; git commit -qam one; printf '\0' > binary; git add .; git commit -qm two
git rev-parse HEAD; exec >&2; git switch -q main; sed -i s/3/three/ lines; git commit -qam mine; `
	for script, want := range map[string]bool{
		"git merge --no-edit work":                   true,
		"git merge --squash work; git commit -m all": true,
		"git cherry-pick main..work":                 true,
		"git cherry-pick work^":                      false,
		"true":                                       false,
		"git cherry-pick work^; printf '\\0\\1' > binary; git add .; git commit -m other": false,
	} {
		dir, commit := newRepository(t, diverge+script+"; echo later > lines; git commit -qam later")
		if _, isMerged := Merged(t.Context(), dir, commit); isMerged != want {
			t.Errorf("after %q, Merged is %v", script, isMerged)
		}
	}
}
