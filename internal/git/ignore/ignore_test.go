package ignore

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const checkout = `mkdir -p a/b/c build/x doc/x/y nested sub/build
for d in . a a/b a/b/c build build/x doc doc/x/y sub sub/build; do
	for f in x.o keep.o t.log 'sp ' '#h' '!n' f1 fa f- 'é.é' top out 'a]' tracked.o; do touch "$d/$f"; done
done
printf '%s\n' '# c' '*.o' '!keep.o' '/build/' 'doc/**/t.log' 'sp\ ' '\#h' '\!n' 'f[[:digit:]]' '*.é  ' '/top' 'out/' 'a/**/fa' '[]a]]' '[' > .gitignore
printf '%s\r\n' '!x.o' 'b/c' 'f[!a-z0-9]' > a/.gitignore
echo 'sub/**' >> .git/info/exclude
git add -f tracked.o build/x/tracked.o a/b/c/tracked.o; git add -fN doc/tracked.o
`

func TestAgreesWithGit(t *testing.T) {
	for _, c := range [][2]string{{"sha1", "--index-version 3"}, {"sha1", "--index-version 4"}, {"sha1", "--split-index"}, {"sha256", "--index-version 4"}} {
		top := t.TempDir()
		shell := func(script string) []string {
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir, cmd.Env = top, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
			out, err := cmd.Output()
			if err != nil {
				t.Fatal(err)
			}
			return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
		}
		ignored := shell("git init -q --object-format=" + c[0] + "\n" + checkout + "git update-index " + c[1] + "; git ls-files -zoi --exclude-standard")
		read := func(path string) []byte {
			content, _ := os.ReadFile(path)
			return content
		}
		matcher := New(read, Repository{top, top + "/.git", top + "/.git"}, "")
		for _, file := range shell("git ls-files -zoc") {
			if got := matcher.Ignored(top + "/" + file); got != slices.Contains(ignored, file) {
				t.Errorf("%v: %q: ignored is %v, unlike with git", c, file, got)
			}
		}
	}
}

func FuzzRules(f *testing.F) {
	f.Add("a/**/[!b-c[:alpha:]\\]]*\\", "a/x/y")
	f.Fuzz(func(t *testing.T, text, path string) {
		if ignored, _ := parseRules(text).decide(path, false); ignored && text == "" {
			t.Error("ignored without a rule")
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x01" + strings.Repeat("\x00", 61) + "\x01\x00a\x00link"))
	f.Fuzz(func(t *testing.T, index []byte) {
		if paths := trackedPaths(func(string) []byte { return index }, ""); len(paths) > len(index) {
			t.Errorf("%d paths in %d bytes", len(paths), len(index))
		}
	})
}
