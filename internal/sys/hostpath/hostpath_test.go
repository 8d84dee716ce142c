package hostpath

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// realTempDir returns a fresh folder whose path has no symlink.
func realTempDir(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func TestExpand(t *testing.T) {
	for path, want := range map[string]string{
		"~":        "/home/u",
		"~/a/../b": "/home/u/b",
		"~other":   "/base/~other",
		"a/~":      "/base/a/~",
		"../a":     "/a",
		"/a//b/":   "/a/b",
	} {
		if got := Expand(path, "/home/u", "/base"); got != want {
			t.Errorf("Expand(%q) = %q, want %q", path, got, want)
		}
	}
}

func TestWithin(t *testing.T) {
	for _, c := range []struct {
		path, dir string
		want      bool
	}{
		{"/a", "/a", true},
		{"/a/b", "/a", true},
		{"/a", "/", true},
		{"/", "/", true},
		{"/ab", "/a", false},
		{"/a", "/a/b", false},
		{"/", "/a", false},
	} {
		if got := Within(c.path, c.dir); got != c.want {
			t.Errorf("Within(%q, %q) = %t", c.path, c.dir, got)
		}
	}
}

func TestLookPathPassesOverWhatATaskCouldWrite(t *testing.T) {
	t.Chdir(realTempDir(t))
	root, err := os.Getwd()
	must(t, err)
	for _, dir := range []string{"work", "linked", "plain", "folder/tool", "safe", "relative"} {
		must(t, os.MkdirAll(dir, 0o755))
	}
	for _, program := range []string{"work/tool", "safe/tool", "relative/tool"} {
		must(t, os.WriteFile(program, nil, 0o755))
	}
	must(t, os.WriteFile("plain/tool", nil, 0o644))
	must(t, os.Symlink("../work/tool", "linked/tool"))
	must(t, os.Symlink("../safe", "work/way"))
	writable := []string{root + "/work"}

	unfit := "relative:" + strings.ReplaceAll("@/work:@/linked:@/work/way:@/plain:@/folder", "@", root)
	t.Setenv("PATH", unfit)
	if path, err := LookPath("tool", writable); err == nil {
		t.Errorf("found %s", path)
	}
	t.Setenv("PATH", unfit+":"+root+"/safe")
	if path, err := LookPath("tool", writable); path != root+"/safe/tool" {
		t.Errorf("found %q (%v)", path, err)
	}
}

func TestReadFile(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("five", []byte("12345"), 0o644))
	must(t, syscall.Mkfifo("fifo", 0o644))
	if content, err := ReadFile("five", 5); err != nil || string(content) != "12345" {
		t.Errorf("read %q (%v)", content, err)
	}
	for path, want := range map[string]string{
		"five":   "larger than the limit of 4 bytes",
		"fifo":   "not a regular file",
		".":      "not a regular file",
		"absent": "no such file",
	} {
		content, err := ReadFile(path, 4)
		if content != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: read %q (%v), want %q", path, content, err, want)
		}
	}
}
