package gitconfig

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const realGit Git = "git"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// worktreeOf maps the text of a file to its core.worktree.
var worktreeOf = map[string]string{
	"":                                          "",
	"[core]\n\tworktree = ../a\n":               "../a",
	"[core]worktree=a":                          "a",
	"[CORE]\nWorkTree = A":                      "A",
	"[core]\nworktree":                          "true",
	"[core]\nworktree = a\nworktree = b":        "b",
	"[core]\nworktree =  a  b  ":                "a  b",
	"[core]\nworktree = \" a \"b\" #;\"":        " a b #;",
	"[core]\nworktree = a # b":                  "a",
	"[core] ; c\nworktree = a;b\\\nbare":        "a",
	"[core]\n# worktree = a\n;worktree = b":     "",
	`[core] worktree = a\\b\"c\n\t\b`:           "a\\b\"c\n\t\b",
	"[core]\nworktree = a\\\n b":                "a b",
	"[core]\nworktree = \"a\\\nb\"":             "ab",
	"[core]\nworktree = a\\":                    "a",
	"[core]\npager = a\\\nworktree = b":         "",
	"\ufeff[core]\nworktree = a":                "a",
	"[core]\r\nworktree = a\\\r\nb\r\nbare\r\n": "ab",
	"[core]\nworktree = caf\xe9":                "caf\xe9",
	"[core]\nworktree = a\x00b":                 "a",
	"[core \"worktree\x00\"]\nother = a":        "a",
	"[alias]\nworktree = a":                     "",
	"[core \"sub\"]\nworktree = a":              "",
	"[core.Sub]\nworktree = a":                  "",
	"worktree = a":                              "",
}

// malformed maps a text that git refuses to the line at fault.
var malformed = map[string]string{
	"[core":                        "line 1 ",
	"[]":                           "line 1 ",
	"[core ]":                      "line 1 ",
	"[a \"b\" ]":                   "line 1 ",
	"[a \"b\\\nc\"]":               "line 1 ",
	"\xef\xbb[core]":               "line 1 ",
	"[core]\n1a = b":               "line 2 ",
	"[core]\na_b = c":              "line 2 ",
	"[core]\nbare # comment":       "line 2 ",
	"[core]\na = \"b\nc = d":       "line 2 ",
	"[core]\r\n\r\na = C:\\x\r\n?": "line 3 ",
}

// compareWithGit wants the same verdict from Parse and git, and then the same settings.
func compareWithGit(t *testing.T, text string) {
	t.Helper()
	got, err := Parse(text)
	want, gitErr := realGit.Parse(text)
	if (err == nil) != (gitErr == nil) {
		t.Fatalf("%q: Parse says %v, and git says %v", text, err, gitErr)
	}
	// Older versions of git turn each unquoted blank inside a value into a space.
	spaces := strings.NewReplacer("\t", " ", "\r", " ")
	same := func(ours, gits Setting) bool {
		cutShort := len(gits.Key) > maxSection && strings.HasPrefix(ours.Key, gits.Key[:maxSection])
		return (ours.Key == gits.Key || cutShort) && spaces.Replace(ours.Value) == spaces.Replace(gits.Value)
	}
	if err == nil && !slices.EqualFunc(got, want, same) {
		t.Fatalf("%q: Parse reads %q, and git reads %q", text, got, want)
	}
}

func TestParseReadsWhatGitReads(t *testing.T) {
	for text, want := range worktreeOf {
		config, err := Parse(text)
		if got := config.Get("core.worktree"); err != nil || got != want {
			t.Errorf("%q: got %q (%v), want %q", text, got, err, want)
		}
		compareWithGit(t, text)
	}
}

func TestParseRefusesWhatGitRefuses(t *testing.T) {
	for text, line := range malformed {
		if _, err := Parse(text); err == nil || !strings.HasPrefix(err.Error(), line) {
			t.Errorf("%q: got %v, want an error for %s", text, err, line)
		}
		compareWithGit(t, text)
	}
}

func TestRandomFilesAreReadAsByGit(t *testing.T) {
	pieces := []string{
		"\n[a]", "\n[A.b]", "\n[a \"B\\\"c\"]", "\nk = ", "\r\nK-1=", "\nk = ", "\nk\n", "v", "V w", "é",
		" ", "\t", "\r", "\"", "\" ;\"", "\"\"", "\\\n", "\\\r\n", "\\n", "\\\\", "\\", "#", ";", "=", "\x00",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		text := "[s]\nk ="
		for range random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		compareWithGit(t, text)
	}
}

func FuzzParse(f *testing.F) {
	for _, texts := range []map[string]string{worktreeOf, malformed} {
		for text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(compareWithGit)
}

func TestAMergeConflictHidesNoSubmodule(t *testing.T) {
	path := t.TempDir() + "/.gitmodules"
	const text = "<<<<<<< HEAD\n[submodule \"a.b\"]\npath = a\n=======\n[Submodule \"c\"]\nPATH = \"c d\" # e\n>>>>>>> other\n" +
		"[include]\npath = f\n[submodule]\npath = g\n"
	must(t, os.WriteFile(path, []byte(text), 0o600))
	var paths []string
	for _, setting := range ReadFile(path) {
		if setting.InSubsection("submodule", "path") {
			paths = append(paths, setting.Value)
		}
	}
	if want := []string{"a", "c d"}; !slices.Equal(paths, want) {
		t.Errorf("got %q, want %q", paths, want)
	}
}

func TestReadFileTakesOnlySmallRegularFiles(t *testing.T) {
	dir := t.TempDir()
	must(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	must(t, os.WriteFile(dir+"/large", []byte("[a]b"+strings.Repeat("\n", maxFileSize)), 0o600))
	for _, name := range []string{"fifo", "large", "absent", "."} {
		if config := ReadFile(dir + "/" + name); config != nil {
			t.Errorf("%s holds %q", name, config)
		}
	}
}

func TestGitReadsBackWhatWasEncoded(t *testing.T) {
	want := Config{
		{Key: "user.name", Value: " A \"B\" \\ #;\n[core]\tpager = x "},
		{Key: "filter.lfs.clean", Value: ""},
		{Key: `url.A.b/"c\.insteadof`, Value: "é"},
	}
	got, err := realGit.Parse(string(want.Encode()))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestListFollowsIncludesAndNamesTheirFiles(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_CONFIG_GLOBAL", home+"/.gitconfig")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_COUNT", "0")
	must(t, exec.Command("git", "init", "--quiet", "--bare", home+"/repo").Run())
	must(t, os.WriteFile(home+"/.gitconfig", []byte("[includeIf \"gitdir:repo\"]\npath = more\n"), 0o600))
	must(t, os.WriteFile(home+"/more", []byte("[user]\nname = A\n"), 0o600))
	must(t, os.WriteFile(home+"/repo/config", []byte("[core]\nbare\n"), 0o600))
	want := Config{
		{Key: "includeif.gitdir:repo.path", Value: "more", Scope: Global, File: home + "/.gitconfig"},
		{Key: "user.name", Value: "A", Scope: Global, File: home + "/more"},
		{Key: "core.bare", Value: "true", Scope: "local", File: home + "/repo/config"},
	}
	t.Setenv("GIT_DIR", home+"/repo") // List must not heed it
	for gitDir, want := range map[string]Config{home + "/repo": want, "": want[:1]} {
		got, err := realGit.List(gitDir)
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("in %q: got %q (%v), want %q", gitDir, got, err, want)
		}
		if !got[0].IsInclude() {
			t.Errorf("%s is not seen as an include", got[0].Key)
		}
	}
}

func TestLongHeaderIsNotRepeatedInEachSetting(t *testing.T) {
	const count = 4000
	config, err := Parse(`[submodule "` + strings.Repeat("n", count) + "\"]\n" + strings.Repeat("path=x\n", count))
	if err != nil || len(config) != count {
		t.Fatalf("got %d settings (%v)", len(config), err)
	}
	if last := config[count-1]; len(last.Key) > 2*maxSection || !last.InSubsection("submodule", "path") {
		t.Errorf("got a key of %d bytes: %.200s", len(last.Key), last.Key)
	}
}
