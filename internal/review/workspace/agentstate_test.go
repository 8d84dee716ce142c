package workspace

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/postern/postern/internal/record"
)

func shellIn(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestReadsAnAgentStateOfVersion1(t *testing.T) {
	stateDir := t.TempDir()
	shellIn(t, stateDir, `mkdir -p resumable-v1/run-6f6e65-c0370127e557c093; cd resumable-v1/run-6f6e65-c0370127e557c093
mkdir -p state/folders/.claude; ln -s /gone/run record`)
	if !AgentStateOf(stateDir, "/gone/run", "one").Exists() || AgentStateOf(stateDir, "/gone/run", "two").Exists() {
		t.Errorf("the state is not that of its own run alone, which is at %s", AgentStateOf(stateDir, "/gone/run", "one"))
	}
	if count, err := RemoveStrayAgentStates(stateDir); count != 1 || err != nil {
		t.Errorf("removed %d, %v", count, err)
	}
}

func TestACopyOfAnAgentStateIsWholeAndNoLarger(t *testing.T) {
	stateDir := t.TempDir()
	earlier, later := AgentStateOf(stateDir, "/run", "one"), AgentStateOf(stateDir, "/run", "two")
	if err := errors.Join(earlier.Make("/run"), later.Make("/run"), os.Mkdir(earlier.Folders(), 0o700)); err != nil {
		t.Fatal(err)
	}
	shellIn(t, earlier.Folders(), "truncate -s 1G holes; echo talk > one; ln one two; mkdir closed; echo kept > closed/file; chmod 0 closed/file closed")
	if err := later.CopyFrom(t.Context(), earlier); err != nil {
		t.Fatal(err)
	}
	got := shellIn(t, later.Folders(), "stat -c '%s %b' holes; stat -c %h two; stat -c %a closed; chmod -R u+rX closed; cat closed/file")
	if want := "1073741824 0\n2\n0\nkept\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLeavesALaterLineageAlone(t *testing.T) {
	dir := t.TempDir()
	shellIn(t, dir, `mkdir scratch; echo '{"v":2}' > scratch/resumed.json`)
	if err := scratchOf(dir).noteSuccessor("/run"); !errors.Is(err, record.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyGitsObjectsCountAsSuch(t *testing.T) {
	for want, names := range map[bool]string{
		true:  "objects objects/ab/c .git/objects/pack a/.git/objects .git/modules/lib/objects/ab refs/.git/objects",
		false: "refs/heads/objects .git/logs/refs/heads/objects/x src/objects/.git/HEAD .git/index",
	} {
		for name := range strings.FieldsSeq(names) {
			if isInObjects(name) != want {
				t.Errorf("isInObjects(%q) is not %v", name, want)
			}
		}
	}
}
