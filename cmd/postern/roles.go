//go:build linux

package main

import (
	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/diskuse"
	"github.com/postern/postern/internal/box/vm/files"
	"github.com/postern/postern/internal/box/vm/guestinit"
	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/doctor"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/tier/shim"
)

// roles lists every part that the binary plays when Postern starts it again.
func roles() map[reexec.Role]reexec.Main {
	return map[reexec.Role]reexec.Main{
		box.HelperRole:      withoutArgs(box.HelperMain),
		box.IdleRole:        withoutArgs(box.IdleMain),
		boxinit.Role:        withoutArgs(boxinit.Main),
		diskuse.Role:        diskuse.Main,
		keeper.Role:         withoutArgs(keeper.Main),
		guestinit.Role:      withoutArgs(guestinit.Main),
		guestinit.RuncRole:  guestinit.RuncMain,
		files.Role:          files.Main,
		shim.Role:           shim.Main,
		workspace.ProbeRole: workspace.ProbeMain,
		doctor.StageRole:    doctor.StageMain,
	}
}

func withoutArgs(main func() error) reexec.Main {
	return func([]string) error { return main() }
}
