package layout

import (
	"fmt"
	"os"
	"slices"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

// systemPaths are shown read-only where they exist. /nix is listed in parts,
// because the whole holds the daemon's socket.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
	"/nix/store", "/nix/var/nix/profiles", "/run/current-system", "/gnu/store",
	"/var/cache/fontconfig", "/var/lib/alternatives", "/var/lib/ca-certificates", "/var/lib/dpkg",
	// Runtimes size their threads and heaps by these.
	"/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage",
}

// Spec says what a task should see. Paths are absolute and may pass through symlinks.
type Spec struct {
	Dirs xdg.Dirs
	// Workspace has no symlinks.
	Workspace string
	// Read and Write are grants, and must exist.
	Read, Write []string
	// Offer is shown read-only where it exists and no grant covers it.
	Offer []string
	// Caches maps paths in the empty home to the host folders that keep them.
	Caches map[string]string
	// Freeze and Hide apply to what exists and is within reach.
	Freeze, Hide []string
	// Replace gives files that exist on the host another content, by path.
	Replace map[string][]byte
	// OwnFiles go to OwnDir, by name, and HomeFiles to the empty home, by path.
	OwnFiles, HomeFiles map[string][]byte
}

type builder struct {
	Layout
	spec     Spec
	writable []string
	links    []string
}

// Build lays out the root, or says why that would not be safe.
func Build(spec Spec) (*Layout, error) {
	b := &builder{spec: spec, Layout: Layout{OwnFiles: make(map[string][]byte), HomeFiles: make(map[string][]byte)}}
	var err error
	if b.writable, err = Check(spec); err != nil {
		return nil, err
	}
	for _, step := range []func() error{b.addSystem, b.addGrants, b.addOffers, b.addFiles, b.addLinks, b.addGuards} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	b.finish()
	return &b.Layout, nil
}

// follow resolves a path and notes its links, which the box needs too.
func (b *builder) follow(path string) (hostpath.Trace, error) {
	trace, err := hostpath.Resolve(path)
	if trace.Exists {
		b.links = append(b.links, trace.Links...)
	}
	return trace, err
}

func (b *builder) addSystem() error {
	for _, path := range []string{"/tmp", "/var/tmp", "/run"} {
		b.add(Empty, "", path)
	}
	b.add(Link, "../run", "/var/run")
	for _, path := range systemPaths {
		trace, err := b.follow(path)
		if err != nil {
			return err
		}
		if trace.Exists && !b.Shows(trace.Real) {
			b.add(System, trace.Real, trace.Real)
		}
	}
	home, err := b.follow(b.spec.Dirs.Home)
	if home.Real != "/" && (home.Exists || !b.Shows(home.Real)) {
		b.add(Empty, "", home.Real)
	}
	return err
}

func (b *builder) addGrants() error {
	// Writable ones come last, and so win where both name one path.
	for i, path := range slices.Concat(b.spec.Read, b.spec.Write, []string{b.spec.Workspace}) {
		trace, err := b.follow(path)
		switch {
		case err != nil:
			return err
		case i >= len(b.spec.Read):
			b.add(Writable, trace.Real, trace.Real)
		case hostpath.WithinAny(trace.Real, b.writable):
			b.spec.Freeze = append(slices.Clip(b.spec.Freeze), trace.Real)
		case !b.Shows(trace.Real):
			b.add(ReadOnly, trace.Real, trace.Real)
		}
	}
	return nil
}

// addOffers passes over whatever a task could have pointed elsewhere.
func (b *builder) addOffers() error {
	for _, path := range b.spec.Offer {
		trace, err := hostpath.Resolve(path)
		if err != nil || !trace.Exists || trace.Touches(b.writable) || hostpath.Within(hostpath.Real(b.spec.Dirs.Home), trace.Real) {
			continue
		}
		b.links = append(b.links, trace.Links...)
		if !b.Shows(trace.Real) {
			b.add(ReadOnly, trace.Real, trace.Real)
		}
	}
	for path, source := range b.spec.Caches {
		if b.mountOver(path).Kind == Empty {
			b.add(Writable, source, path)
		}
	}
	return nil
}

// addLinks copies the symlinks that no mount brings along.
func (b *builder) addLinks() error {
	for _, link := range b.links {
		if over := b.mountOver(link); over.Kind != 0 && over.Kind != Empty {
			continue
		}
		if slices.ContainsFunc(b.Mounts, func(m Mount) bool { return hostpath.Within(m.Path, link) }) {
			continue
		}
		target, err := os.Readlink(link)
		if err != nil {
			return err
		}
		b.add(Link, target, link)
	}
	return nil
}

func (b *builder) addGuards() error {
	for _, path := range b.spec.Freeze {
		if err := b.guardPath(Freeze, path); err != nil {
			return err
		}
	}
	for _, path := range slices.Concat(b.spec.Hide, []string{b.spec.Dirs.Config, b.spec.Dirs.State, b.spec.Dirs.Cache}) {
		if hostpath.Within(b.spec.Workspace, hostpath.Real(path)) {
			return cure.With(fmt.Errorf("%s is hidden from the task, but holds the current folder", path),
				"Start in another folder, or hide less")
		}
		if err := b.guardPath(Hide, path); err != nil {
			return err
		}
	}
	return nil
}

// guardPath guards where a path leads, and the links that lead there.
func (b *builder) guardPath(kind GuardKind, path string) error {
	trace, err := hostpath.Resolve(path)
	if err != nil {
		return err
	}
	for _, link := range trace.Links {
		if b.mountOver(link).Kind == Writable && b.Shows(link) {
			b.guard(Guard{Kind: Freeze, Path: link})
		}
	}
	if !trace.Exists {
		return nil
	}
	if b.Shows(trace.Real) && (kind == Hide || b.mountOver(trace.Real).Kind == Writable) {
		b.guard(Guard{Kind: kind, Path: trace.Real})
	} else if kind == Hide {
		// The folder is not shown as a whole, but parts of it may be.
		b.Mounts = slices.DeleteFunc(b.Mounts, func(m Mount) bool { return m.Source == m.Path && hostpath.Within(m.Path, trace.Real) })
	}
	return nil
}
