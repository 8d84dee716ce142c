//go:build linux

// Package ashelper turns the process into a box's helper, if it was started
// under that name. It runs before net/http and the libraries that wait for it.
package ashelper

import (
	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/sys/spawn"
)

func init() {
	spawn.ActAs(spawn.HelperName, box.HelperMain)
	spawn.ActAs(box.IdleName, func() error { return nil })
}
