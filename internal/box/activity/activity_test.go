package activity

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/record"
)

func TestClaudeCodeIsAUsualReaderOnlyOnBedrock(t *testing.T) {
	bedrock := []string{"CLAUDE_CODE_USE_BEDROCK=1"}
	if !matchesAny(agentReaders(".aws/credentials", bedrock), "claude") {
		t.Error("its start would fire an alert")
	}
	if got := agentReaders(".aws/credentials", nil) + agentReaders(".ssh/id_rsa", bedrock); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestClassify(t *testing.T) {
	for name, want := range map[string]record.Target{
		".ssh/id_rsa": record.CredentialFile, ".aws/sso/cache/a.json": record.CredentialFile, ".npmrc": record.CredentialFile,
		".ssh": record.CredentialFolder, ".config/gh": record.CredentialFolder,
		".ssh/id_rsa.pub": "", ".ssh/known_hosts": "", ".aws/config": "", ".cargo": "", ".config": "", "app/.npmrc": "",
	} {
		if got, _ := classify(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestACoversNameSpellsItsPath(t *testing.T) {
	for _, hidden := range []string{"/a/.env", "/a-b/%2F%25/more-x", strings.Repeat("/long%", 600)} {
		found := node{kind: coverPrefix}
		for _, step := range strings.Split(CoverName(hidden, false, true), "/")[1:] {
			found, _ = coverNamed(found, step)
		}
		if found.kind != cover || found.path != hidden || !found.isClosed() {
			t.Errorf("%s became %+v", hidden, found)
		}
	}
}

func TestArgumentsAreBounded(t *testing.T) {
	const pointers, text = blockSize, 2*blockSize - 3 // the text crosses into the next block
	content := make([]byte, 3*blockSize)
	for i := range 3 {
		content[pointers+8*i] = text % 256
		content[pointers+8*i+1] = text / 256
	}
	copy(content[text:], "abcdef")
	m := &memory{read: func(block []byte, address uint64) (int, error) { return copy(block, content[address:]), nil }}
	if got := m.arguments(pointers, 8, 100); !slices.Equal(got, []string{"abcdef", "abcdef", "abcdef"}) {
		t.Error(got)
	}
	if got := m.arguments(pointers, 8, 10); !slices.Equal(got, []string{"abcdef", "abc", "..."}) {
		t.Error(got)
	}
}

func TestOnlyASureFailureGoesUnrecorded(t *testing.T) {
	proc, err := os.Open("/proc")
	if err != nil {
		t.Fatal(err)
	}
	defer proc.Close()
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"program": 0o700, "text": 0o600} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("/proc/self/fd/999", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	if !cannotRun(procDir{proc}, os.Getpid(), "cwd", "") || cannotRun(procDir{proc}, os.Getpid(), "fd/0", "") {
		t.Error("an empty name can run only with a descriptor")
	}
	for name, want := range map[string]bool{"program": false, "link": false, "text": true, "absent": true, "absent/program": true, "text/program": true} {
		if got := cannotRun(procDir{proc}, os.Getpid(), "cwd", filepath.Join(dir, name)); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
