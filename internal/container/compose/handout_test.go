package compose

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestShellReadsTheHandoutsVariablesAsText(t *testing.T) {
	const value = "it's $HOME `false` \\n \"quoted\""
	dir := t.TempDir()
	if err := WriteHandout(dir, nil, map[string]string{"TOKEN": value}); err != nil {
		t.Fatal(err)
	}
	got, err := exec.Command("sh", "-c", `. "$0"; printf %s "$TOKEN"`, filepath.Join(dir, envFile)).Output()
	if err != nil || string(got) != value {
		t.Errorf("the shell read %q (%v), want %q", got, err, value)
	}
}

func TestHandoutFollowsNoLinkOfTheTasks(t *testing.T) {
	dir := t.TempDir()
	outside := filepath.Join(t.TempDir(), "outside")
	if err := os.Symlink(outside, filepath.Join(dir, "ca.pem")); err != nil {
		t.Fatal(err)
	}
	if err := WriteHandout(dir, map[string][]byte{"ca.pem": []byte("public")}, nil); err != nil {
		t.Fatal(err)
	}
	info, err := os.Lstat(filepath.Join(dir, "ca.pem"))
	if err != nil || info.Mode() != 0o644 {
		t.Errorf("wrote %v (%v), want a plain file that all can read", info, err)
	}
	if _, err := os.Lstat(outside); err == nil {
		t.Error("wrote outside the volume")
	}
}

func TestVolumeIsNeededOnlyForAHandout(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	if err := WriteHandout(absent, nil, nil); err != nil {
		t.Error(err)
	}
	if WriteHandout(absent, nil, map[string]string{"TOKEN": "placeholder"}) == nil {
		t.Error("a variable was dropped in silence")
	}
}
