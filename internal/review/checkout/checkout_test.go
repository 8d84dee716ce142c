package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(content string) patch.Blob {
	return patch.Blob{Mode: patch.Regular, Content: []byte(content + "\n")}
}

func program(content string) patch.Blob {
	return patch.Blob{Mode: patch.Executable, Content: file(content).Content}
}

func link(target string) patch.Blob { return patch.Blob{Mode: patch.Symlink, Content: []byte(target)} }

// changes maps each path to the file before and after the task.
type changes map[string][2]patch.Blob

// fixture is a checkout, with a record and a state folder.
type fixture struct {
	*testing.T
	dir, record, state string
	ignored            map[string]bool
	said               []string
}

func newFixture(t *testing.T, script string) *fixture {
	f := &fixture{T: t, dir: t.TempDir(), record: t.TempDir(), state: t.TempDir()}
	f.shell(script)
	return f
}

func (f *fixture) shell(script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022; "+script)
	cmd.Dir = f.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// list describes every file, with more of find's directives.
func (f *fixture) list(more string) string {
	return f.shell(`find . -mindepth 1 -printf '%P %y %m %l` + more + `\n' | LC_ALL=C sort; grep -r '' . | LC_ALL=C sort`)
}

func (f *fixture) say(line string) { f.said = append(f.said, line) }

func (f *fixture) apply(ctx context.Context, all changes) error {
	var text bytes.Buffer
	writer := patch.Format{}.NewWriter(&text)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		must(f.T, writer.Write(name, all[name][0], all[name][1]))
	}
	files := func(yield func(patch.File, error) bool) { patch.Format{}.Read(bytes.NewReader(text.Bytes()))(yield) }
	checkout, err := tree.Open(f.dir)
	must(f.T, err)
	defer checkout.Close()
	journals, err := Lock(f.Context(), f.state, f.dir, f.say)
	must(f.T, err)
	defer journals.Unlock()
	left := func(change patch.File) []byte { return all[change.Path][1].Content }
	statLeft := func(string) tree.Info { return tree.Info{} }
	plan, err := NewPlan(f.Context(), checkout, Patch{Files: files, Left: left, StatLeft: statLeft, Ignored: f.ignored})
	if err != nil {
		return err
	}
	f.said = append(f.said, plan.Notes...)
	return plan.Apply(ctx, journals, f.record, record.Outcome{Application: record.Application{Checkout: wire.Text(f.dir)}})
}

// tripwire is a context that calls a function whenever an apply asks whether to go on.
type tripwire struct {
	context.Context
	trip func() error
}

func (w tripwire) Err() error { return w.trip() }

// applyUntil lets an apply die without any clearing up, as soon as isTime says so. It reports whether that came about.
func (f *fixture) applyUntil(isTime func() bool, all changes) (died bool) {
	ended := make(chan error, 1)
	go func() {
		defer close(ended)
		ended <- f.apply(tripwire{context.Background(), func() error {
			if isTime() {
				runtime.Goexit()
			}
			return nil
		}}, all)
	}()
	err, returned := <-ended
	must(f.T, err)
	return !returned
}

func (f *fixture) holds(name, content string) func() bool {
	return func() bool {
		got, _ := os.ReadFile(filepath.Join(f.dir, name))
		return string(got) == content+"\n"
	}
}

const everyKind = `mkdir -p gone folder/empty; for f in edit gone/file folder/file file mode linked shared to-link; do echo old > $f; done
ln linked twin; ln shared store; ln -s old link; chmod 640 edit`

func everyChange() changes {
	old, fresh := file("old"), file("the new")
	return changes{
		"edit": {old, fresh}, "gone/file": {old, {}}, "new/deep/file": {{}, fresh}, "mode": {old, program("old")},
		"folder": {{}, fresh}, "folder/file": {old, {}}, "file": {old, {}}, "file/inner": {{}, fresh},
		"linked": {old, fresh}, "shared": {old, program("old")}, "link": {link("old"), link("new")}, "to-link": {old, link("new")},
	}
}

func TestAnApplyThatStopsAnywhereIsUndone(t *testing.T) {
	for _, way := range []string{"cancelled", "killed"} {
		f := newFixture(t, everyKind)
		f.ignored = map[string]bool{"shared": true}
		before := f.list(" %i %n")
		for stop := 1; ; stop++ {
			asked := 0
			isTime := func() bool {
				asked++
				return asked >= stop
			}
			var stopped bool
			if way == "killed" {
				stopped = f.applyUntil(isTime, everyChange())
				f.shell("cat edit linked mode shared; test -L link")
				must(t, SettleIfIdle(f.state, "/", f.say))
			} else {
				trip := func() error { return map[bool]error{true: context.Canceled}[isTime()] }
				stopped = errors.Is(f.apply(tripwire{context.Background(), trip}, everyChange()), context.Canceled)
			}
			if !stopped {
				break
			}
			if after := f.list(" %i %n"); after != before || record.ReadDecision(f.record) != record.Undecided {
				t.Fatalf("%s at point %d:\n%s\nwant:\n%s", way, stop, after, before)
			}
		}
		want := newFixture(t, `mkdir -p new/deep file; for f in edit new/deep/file folder file/inner linked twin; do echo the new > $f; done
for f in mode shared store; do echo old > $f; done; chmod 755 mode shared; chmod 640 edit; ln -s new link; ln -s new to-link`).list("")
		journals, _ := os.ReadDir(journalsDir(f.state))
		if got := f.list(""); got != want || len(journals) > 0 || record.ReadDecision(f.record) != record.Applied {
			t.Errorf("%s: in the end, with the journals %v:\n%s\nwant:\n%s", way, journals, got, want)
		}
	}
}

func TestUndoingKeepsLaterEdits(t *testing.T) {
	f := newFixture(t, "for f in a b c d z; do echo old > $f; done; ln b twin")
	edit := [2]patch.Blob{file("old"), file("new")}
	if !f.applyUntil(f.holds("d", "new"), changes{"a": edit, "added": {{}, file("new")}, "b": edit, "c": edit, "d": edit, "z": edit}) {
		t.Fatal("the apply ended")
	}
	// The rewriting of b seems to have been cut short, and the checkout moves.
	f.shell("echo mine | tee -a a added z; echo nld > b")
	moved := filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(f.dir, moved))
	f.dir = moved
	must(t, SettleIfIdle(f.state, moved+"/sub", f.say))
	if got := f.shell("cat a a.kept-* added b c d z | tr '\n' ' '; ls -A | wc -l"); got != "new mine old new mine old old old old mine 8\n" {
		t.Errorf("got %q", got)
	}
	if said := strings.Join(f.said, "\n"); !strings.Contains(said, "is kept as a.kept-") || !strings.Contains(said, "added was changed after") {
		t.Error(said)
	}
}

func TestAnEditDuringTheApplyIsKept(t *testing.T) {
	edit := [2]patch.Blob{file("old"), file("new")}
	for name, c := range map[string]struct{ script, want string }{
		"before its step":    {"echo mine >> b", "old old mine "},
		"into an open file":  {"echo mine | tee -a .postern-apply-*/0", "new old mine new "},
		"into the new place": {"echo mine > c", "old old mine "},
	} {
		f := newFixture(t, "echo old | tee a b")
		script := c.script
		err := f.apply(tripwire{context.Background(), func() error {
			if f.holds("a", "new")() && script != "" {
				f.shell(script)
				script = ""
			}
			return nil
		}}, changes{"a": edit, "b": edit, "c": {{}, file("")}})
		if got := f.shell("cat * | grep . | tr '\n' ' '"); got != c.want || (err == nil) != strings.HasPrefix(c.want, "new") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestKeepsPermissionsAndAttributes(t *testing.T) {
	f := newFixture(t, "echo old | tee odd locked; chmod 6710 odd")
	must(t, unix.Setxattr(f.dir+"/locked", "user.note", []byte("kept"), 0))
	f.shell("chmod 400 locked")
	must(t, f.apply(t.Context(), changes{"odd": {program("old"), program("new")}, "locked": {file("old"), program("new")}}))
	note := make([]byte, 4)
	_, err := unix.Getxattr(f.dir+"/locked", "user.note", note)
	if got := f.shell("stat -c %a odd locked; cat *"); got != "6710\n500\nnew\nnew\n" || string(note) != "kept" {
		t.Errorf("got %q with the note %q, %v", got, note, err)
	}
}

func TestAMovedFileKeepsItsPermissions(t *testing.T) {
	f := newFixture(t, "echo secret > key; chmod 400 key")
	must(t, f.apply(t.Context(), changes{"key": {file("secret"), {}}, "keys/key": {{}, file("secret")}}))
	if got := f.shell("stat -c %a keys/key; cat keys/key; ls"); got != "400\nsecret\nkeys\n" {
		t.Errorf("got %q", got)
	}
}

func TestHardLinks(t *testing.T) {
	old := file("old")
	for _, c := range []struct {
		changes    changes
		want, said string
	}{
		{changes{"a": {old, file("x")}}, "x x 2 ", "a is a hard link, so its change also shows in b"},
		{changes{"a": {old, file("x")}, "b": {old, file("x")}}, "x x 2 ", ""},
		{changes{"a": {old, file("x")}, "b": {old, file("y")}}, "x y 1 ", "a was a hard link, and becomes a file of its own"},
		{changes{"a": {old, file("x")}, "b": {old, {}}}, "x 1 ", "a was a hard link, and becomes a file of its own"},
	} {
		f := newFixture(t, "echo old > a; ln a b")
		must(t, f.apply(t.Context(), c.changes))
		if got := f.shell("(cat *; stat -c %h a) | tr '\n' ' '"); got != c.want || append(f.said, "")[0] != c.said {
			t.Errorf("got %q and %q, want %q", got, f.said, c.want)
		}
	}
}

func TestNoLinkCarriesAChangeOutOfTheCheckout(t *testing.T) {
	for _, other := range []string{t.TempDir() + "/stored", ".git/hooks/pre-commit"} {
		for _, after := range []patch.Blob{file("new"), program("old")} {
			f := newFixture(t, "mkdir -p .git/hooks .git/objects; touch .git/HEAD; echo old > a; ln a twin; ln -f a "+other)
			must(t, f.apply(t.Context(), changes{"a": {file("old"), after}}))
			got := f.shell("cat " + other + "; stat -c %a " + other + "; stat -c %h a")
			if got != "old\n644\n1\n" || !slices.Equal(f.said, []string{"a was a hard link, and becomes a file of its own"}) {
				t.Errorf("%s: got %q and %q", other, got, f.said)
			}
		}
	}
}

func TestASwapThroughASpareCanBeCutShort(t *testing.T) {
	for cut, want := range map[string]string{
		"ln name slot.spare":               "old\nnew\n",
		"mv name slot.spare":               "old\nnew\n",
		"ln name slot.spare; mv slot name": "new\nold\n",
	} {
		f := newFixture(t, "echo old > name; echo new > slot; "+cut)
		checkout, err := tree.Open(f.dir)
		must(t, err)
		defer checkout.Close()
		s := &step{Path: "name", Slot: "slot"}
		must(t, s.restoreSpare(checkout))
		got := f.shell("cat name slot")
		must(t, s.swapThroughSpare(checkout))
		if swapped := f.shell("cat slot name; ls | wc -l"); got != want || swapped != want+"2\n" {
			t.Errorf("%s: got %q, and then %q", cut, got, swapped)
		}
	}
}

func TestStaysInTheCheckout(t *testing.T) {
	f := newFixture(t, "mkdir workspace")
	outside := f.dir
	f.dir += "/workspace"
	for _, path := range []string{"../x", outside + "/x", ".git/hooks/x", "a/.GIT/x", ".git. /x", "git~1/x", ".g\u200cit/x", "link/x"} {
		err := f.apply(t.Context(), changes{"link": {{}, link("..")}, path: {{}, file("x")}})
		if made := f.shell("find .. -mindepth 1 ! -name workspace"); err == nil || made != "" {
			t.Errorf("%q: made %q, %v", path, made, err)
		}
	}
}

// The sample is that of version 1, as a part of a larger patch.
func TestFinishesAJournalOfVersion2(t *testing.T) {
	sample, err := os.ReadFile("testdata/journal-v2.json")
	must(t, err)
	f := newFixture(t, "mkdir .postern-apply-SAMPLE; echo new > a; echo old > .postern-apply-SAMPLE/0")
	t.Chdir(f.dir)
	must(t, os.Mkdir(journalsDir(f.state), 0o700))
	must(t, os.WriteFile(filepath.Join(journalsDir(f.state), "SAMPLE"+string(done)), sample, 0o600))
	must(t, SettleIfIdle(f.state, f.dir, f.say))
	parts, err := record.ReadParts(".")
	if err != nil || len(parts) != 1 || parts[0].Files[0] != "a" || record.ReadDecision(".") != record.Undecided {
		t.Errorf("the parts are %v, %v, and the decision is %v", parts, err, record.ReadDecision("."))
	}
}

// The sample replaces "a", which held "old", with "new". The checkout and the record are the current folder.
func TestSettlesAJournalOfVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/journal-v1.json")
	must(t, err)
	for _, c := range []struct {
		phase    phase
		want     string
		decision record.Decision
	}{{moving, "old", record.Undecided}, {done, "new", record.Applied}} {
		f := newFixture(t, "mkdir .postern-apply-SAMPLE; echo new > a; echo old > .postern-apply-SAMPLE/0")
		t.Chdir(f.dir)
		path := filepath.Join(journalsDir(f.state), "SAMPLE"+string(c.phase))
		must(t, os.Mkdir(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, bytes.Replace(sample, []byte(`"v":1`), []byte(`"v":3`), 1), 0o600))
		if err := SettleIfIdle(f.state, f.dir, f.say); !errors.Is(err, record.ErrNewer) {
			t.Errorf("a later version gives %v", err)
		}
		must(t, os.WriteFile(path, sample, 0o600))
		must(t, SettleIfIdle(f.state, f.dir, f.say))
		if got := f.shell("test ! -e .postern-apply-SAMPLE; cat a"); got != fmt.Sprintln(c.want) || record.ReadDecision(".") != c.decision {
			t.Errorf("%s: got %q", c.phase, got)
		}
	}
}
