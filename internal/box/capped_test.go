package box

import (
	"slices"
	"testing"

	"github.com/postern/postern/internal/box/layout"
)

func TestCappedBoxShowsOnlyItsOwnCgroup(t *testing.T) {
	const own = "/sys/fs/cgroup/a.scope/postern-task-1"
	shown := func(kind layout.Kind, path string) layout.Mount {
		return layout.Mount{Kind: kind, Source: path, Path: path}
	}
	usual := []layout.Mount{shown(layout.System, "/sys/devices/system/cpu"), shown(layout.System, "/sys/fs/cgroup"), {Kind: layout.Empty, Path: "/tmp"}}
	original := &layout.Layout{Mounts: slices.Clone(usual)}
	narrowed, err := withOneCgroup(original, own)
	if err != nil {
		t.Fatal(err)
	}
	if want := []layout.Mount{usual[0], shown(layout.System, own), usual[2]}; !slices.Equal(narrowed.Mounts, want) {
		t.Errorf("the mounts are %v", narrowed.Mounts)
	}
	if !slices.Equal(original.Mounts, usual) {
		t.Error("the layout, which several boxes may share, was changed")
	}
	for _, grant := range []layout.Mount{shown(layout.ReadOnly, "/sys"), shown(layout.Writable, "/sys/fs/cgroup/user.slice")} {
		if _, err := withOneCgroup(&layout.Layout{Mounts: append(slices.Clone(usual), grant)}, own); err == nil {
			t.Errorf("the grant of %s was accepted", grant.Path)
		}
	}
}
