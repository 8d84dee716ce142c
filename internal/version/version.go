// Package version says which build of Postern is running.
package version

import (
	"runtime/debug"
	"strings"
)

// release is set by the linker in the builds of `make dist`.
var release string

// String returns the version without a leading "v": that of the release, else
// the module version that Go stamped into the binary, else "devel".
func String() string {
	var stamped string
	if info, ok := debug.ReadBuildInfo(); ok {
		stamped = info.Main.Version
	}
	return choose(release, stamped)
}

func choose(release, stamped string) string {
	switch {
	case release != "":
		return strings.TrimPrefix(release, "v")
	case stamped != "" && stamped != "(devel)":
		return strings.TrimPrefix(stamped, "v")
	default:
		return "devel"
	}
}
