package cure

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestExplain(t *testing.T) {
	missing := With(fs.ErrNotExist, "Create %s", "x")
	for want, err := range map[string]error{
		"file does not exist":                              fs.ErrNotExist,
		"file does not exist\nCreate x":                    missing,
		"read: file does not exist (twice)\nCreate x":      fmt.Errorf("read: %w (twice)", missing),
		"file does not exist\nCreate x\nOr remove it":      With(missing, "Or remove it"),
		"file does not exist\nCreate x\nfull\nFree a disk": errors.Join(missing, With(errors.New("full"), "Free a disk")),
	} {
		if got := Explain(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCureLeavesTheErrorAsItWas(t *testing.T) {
	err := With(fs.ErrNotExist, "Create it")
	if !errors.Is(err, fs.ErrNotExist) || err.Error() != fs.ErrNotExist.Error() {
		t.Errorf("got %q", err)
	}
	if err := With(nil, "Create it"); err != nil {
		t.Errorf("no error became %q", err)
	}
}
