package layout

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// host is a fake machine in a temporary folder. Its only system folders are usr and etc.
type host struct {
	t    *testing.T
	root string
}

// newHost makes the entries: "dir/", "file" or "link -> target". A target starts at the root.
func newHost(t *testing.T, entries ...string) host {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	h := host{t, root}
	original := systemPaths
	systemPaths = h.paths("usr", "etc")
	t.Cleanup(func() { systemPaths = original })
	h.make("usr/tool", "etc/", "home/work/", "home/.config/postern/policy", "home/.state/postern/record", "home/.cache/postern/")
	h.make(entries...)
	return h
}

func (h host) make(entries ...string) {
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		path := h.path(name)
		must(h.t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case isLink:
			must(h.t, os.Symlink(h.path(target), path))
		case strings.HasSuffix(name, "/"):
			must(h.t, os.MkdirAll(path, 0o755))
		default:
			must(h.t, os.WriteFile(path, nil, 0o644))
		}
	}
}

func (h host) path(name string) string { return filepath.Join(h.root, name) }

func (h host) paths(names ...string) []string {
	var paths []string
	for _, name := range names {
		paths = append(paths, h.path(name))
	}
	return paths
}

// spec returns a run in home/work, with no grant.
func (h host) spec() Spec {
	return Spec{
		Workspace: h.path("home/work"),
		Dirs: xdg.Dirs{
			Home:   h.path("home"),
			Config: h.path("home/.config/postern"),
			State:  h.path("home/.state/postern"),
			Cache:  h.path("home/.cache/postern"),
		},
	}
}

func (h host) build(spec Spec) box {
	h.t.Helper()
	l, err := Build(spec)
	must(h.t, err)
	return box{l}
}

func (h host) want(b box, wanted map[string]access) {
	h.t.Helper()
	for name, want := range wanted {
		if got := b.access(h.path(name)); got != want {
			h.t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

// access is what a task can do with the host's own file at a path.
type access string

const (
	unseen   access = "unseen"
	readable access = "readable"
	writable access = "writable"
)

// box plays a layout as the kernel would: in order, each mount covers all that is at or under its path.
type box struct{ *Layout }

func (b box) top(path string) Mount {
	var top Mount
	for _, m := range b.Mounts {
		if hostpath.Within(path, m.Path) {
			top = m
		}
	}
	return top
}

func (b box) isHosts(path string) bool {
	top := b.top(path)
	return top.Path != "" && top.Source == top.Path
}

func (b box) access(path string) access {
	if !b.isHosts(path) {
		return unseen
	}
	result := readable
	if b.top(path).Kind == Writable {
		result = writable
	}
	for _, g := range b.Guards {
		if g.Kind == Pin || !hostpath.Within(path, g.Path) {
			continue
		}
		if g.Kind != Freeze {
			return unseen
		}
		result = readable
	}
	return result
}

// canRename is false for a mount point, and for whatever lies in a folder that cannot be written.
func (b box) canRename(path string) bool {
	for _, g := range b.Guards {
		if g.Path == path {
			return false
		}
	}
	return b.top(path).Path != path && b.access(filepath.Dir(path)) == writable
}

// hasLink reports whether the box has the host's symlink, or a copy of it.
func (b box) hasLink(path string) bool {
	target, _ := os.Readlink(path)
	return b.isHosts(path) || b.top(path) == Mount{Kind: Link, Source: target, Path: path}
}
