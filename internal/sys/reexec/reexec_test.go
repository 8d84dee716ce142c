package reexec

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/internal/sys/cure"
)

const (
	describing Role = "describing"
	failing    Role = "failing"
)

func TestMain(m *testing.M) {
	Dispatch(map[Role]Main{
		describing: func(args []string) error {
			dir, err := os.Getwd()
			fmt.Printf("%q in %s with %d variables", args, dir, len(os.Environ()))
			return err
		},
		failing: func([]string) error { return cure.With(errors.New("no luck"), "Try again") },
	})
	os.Exit(m.Run())
}

func TestRoleGetsItsArgumentsAndNothingElse(t *testing.T) {
	t.Setenv("SECRET", "x")
	var out strings.Builder
	cmd := Command(t.Context(), describing.Arg(), "a b", failing.Arg())
	cmd.Stdout = &out
	if err := Run(cmd); err != nil {
		t.Fatal(err)
	}
	if want := `["a b" "--internal-role=failing"] in / with 0 variables`; out.String() != want {
		t.Errorf("got %s, want %s", &out, want)
	}
}

func TestFailureArrivesWithItsCure(t *testing.T) {
	err := Run(Command(t.Context(), failing.Arg()))
	if err == nil || err.Error() != "no luck\nTry again" {
		t.Errorf("got %v", err)
	}
}

func TestNsenterFindsWhatItInherits(t *testing.T) {
	cmd := Command(t.Context(), describing.Arg(), "x")
	cmd.ExtraFiles = []*os.File{os.Stdout}
	program, err := InUserNamespace(cmd, "/usr/bin/nsenter", os.Stdin)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	const want = "nsenter --user=/proc/self/fd/4 --preserve-credentials /proc/self/fd/5 --internal-role=describing x"
	if got := strings.Join(cmd.Args, " "); got != want || cmd.ExtraFiles[1] != os.Stdin || cmd.ExtraFiles[2] != program {
		t.Errorf("got %s with %v", got, cmd.ExtraFiles)
	}
}
