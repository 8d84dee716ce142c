//go:build linux

// Package asinit turns the process into a box's init, if it was started under
// that name. Go initialises a package once its imports are, and most of
// Postern's libraries wait for net; so, without net, this runs before them.
package asinit

import (
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/sys/spawn"
)

func init() { spawn.ActAs(boxinit.Name, boxinit.Main) }
