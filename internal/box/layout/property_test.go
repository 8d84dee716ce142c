package layout

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/postern/postern/internal/sys/hostpath"
)

// trial is a random spec and the box that it gave.
type trial struct {
	t *testing.T
	// plain lists the host's folders and files, by paths without links.
	plain []string
	spec  Spec
	box   box
}

// randomHost returns a host's real paths, and the links to some of them. The
// name "a.b" sorts between "a" and "a/a", which would part a parent from its children.
func randomHost(t *testing.T, random *rand.Rand) (h host, plain, links []string) {
	h = newHost(t)
	var dirs []string
	for _, top := range []string{"data", "home/docs", "home/work", "usr"} {
		for _, below := range []string{"", "/a", "/a/a", "/a.b"} {
			dirs = append(dirs, top+below)
			h.make(top + below + "/file")
			plain = append(plain, h.paths(top+below, top+below+"/file")...)
		}
	}
	for i := range 6 {
		link := fmt.Sprint(dirs[random.IntN(len(dirs))], "/link", i)
		h.make(link + " -> " + dirs[random.IntN(len(dirs))])
		links = append(links, h.paths(link, link+"/file")...)
	}
	return h, plain, links
}

func TestRandomSpecs(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	built := 0
	for range 10 {
		h, plain, links := randomHost(t, random)
		candidates := slices.Concat(plain, links)
		some := func() (paths []string) {
			for range random.IntN(4) {
				paths = append(paths, candidates[random.IntN(len(candidates))])
			}
			return paths
		}
		for range 150 {
			spec := h.spec()
			spec.Read = some()
			spec.Write = some()
			spec.Freeze = some()
			spec.Hide = some()
			l, err := Build(spec)
			if err != nil {
				continue
			}
			built++
			tr := trial{t, plain, spec, box{l}}
			tr.checkAccess(h.path("usr"))
			tr.checkMountable()
			tr.checkProtectionsHold()
			tr.checkGrantsKeepTheirLinks()
			if t.Failed() {
				t.Fatalf("the spec is %+v\nand the layout %+v", spec, l)
			}
		}
	}
	if built < 750 {
		t.Errorf("only %d of 1500 specs were accepted", built)
	}
}

func realPaths(paths []string) []string {
	var plain []string
	for _, path := range paths {
		plain = append(plain, hostpath.Real(path))
	}
	return plain
}

// checkAccess compares every path with the rules: hiding beats all, and a read
// grant or a freeze in a writable folder beats writing.
func (tr trial) checkAccess(system string) {
	write := append(realPaths(tr.spec.Write), tr.spec.Workspace)
	read := append(realPaths(tr.spec.Read), system)
	hide := realPaths(tr.spec.Hide)
	frozen := slices.DeleteFunc(realPaths(slices.Concat(tr.spec.Read, tr.spec.Freeze)), func(path string) bool {
		return !hostpath.WithinAny(path, write)
	})
	for _, path := range tr.plain {
		want := unseen
		switch {
		case hostpath.WithinAny(path, hide):
		case hostpath.WithinAny(path, write) && !hostpath.WithinAny(path, frozen):
			want = writable
		case hostpath.WithinAny(path, write) || hostpath.WithinAny(path, read):
			want = readable
		}
		if got := tr.box.access(path); got != want {
			tr.t.Errorf("%s is %s, want %s", path, got, want)
		}
		if shows := tr.box.Shows(path); shows != (want != unseen) {
			tr.t.Errorf("%s is %s, but Shows says %t", path, want, shows)
		}
	}
}

// checkMountable checks that no step covers an earlier one, and that each guard finds its file.
func (tr trial) checkMountable() {
	for i, m := range tr.box.Mounts {
		for _, earlier := range tr.box.Mounts[:i] {
			if hostpath.Within(earlier.Path, m.Path) {
				tr.t.Errorf("%+v covers %+v", m, earlier)
			}
		}
	}
	for i, g := range tr.box.Guards {
		if !tr.box.isHosts(g.Path) {
			tr.t.Errorf("%+v has nothing to be mounted on", g)
		}
		for _, earlier := range tr.box.Guards[:i] {
			hidden := earlier.Kind == Hide && hostpath.Within(g.Path, earlier.Path)
			if hidden || hostpath.Within(earlier.Path, g.Path) {
				tr.t.Errorf("%+v cannot follow %+v", g, earlier)
			}
		}
	}
}

// checkProtectionsHold checks that a task can move nothing on the way to a
// guarded file. It could otherwise make the path lead to a file of its own.
func (tr trial) checkProtectionsHold() {
	for _, protected := range slices.Concat(tr.spec.Freeze, tr.spec.Hide) {
		trace, err := hostpath.Resolve(protected)
		must(tr.t, err)
		for _, step := range append(trace.Links, trace.Real) {
			for path := step; path != "/"; path = filepath.Dir(path) {
				if tr.box.canRename(path) {
					tr.t.Errorf("%s can be moved, on the way to %s", path, protected)
				}
			}
		}
	}
}

func (tr trial) checkGrantsKeepTheirLinks() {
	hide := realPaths(tr.spec.Hide)
	for _, grant := range slices.Concat(tr.spec.Read, tr.spec.Write) {
		trace, err := hostpath.Resolve(grant)
		must(tr.t, err)
		for _, link := range trace.Links {
			if !tr.box.hasLink(link) && !hostpath.WithinAny(link, hide) {
				tr.t.Errorf("the box lacks %s, on the way to %s", link, grant)
			}
		}
	}
}
