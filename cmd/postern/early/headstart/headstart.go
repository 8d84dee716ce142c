//go:build linux

// Package headstart starts the helper of `postern run` before the libraries
// initialise, so that the two processes start side by side and not in turn.
package headstart

import (
	"os"

	"github.com/postern/postern/internal/sys/spawn"
)

func init() {
	if len(os.Args) > 2 && os.Args[1] == "run" {
		spawn.StartAhead()
	}
}
