//go:build linux

// Package inner turns the process into one of a box's own, if it was started
// under such a name. It does so in init and imports little, so those processes
// never initialise the HTTP, metrics and YAML packages, which would add
// milliseconds to every run.
package inner

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/boxinit"
)

func init() {
	var err error
	switch filepath.Base(os.Args[0]) {
	case box.HelperName:
		err = box.HelperMain()
	case boxinit.Name:
		err = boxinit.Main()
	case box.IdleName:
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
