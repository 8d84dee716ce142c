package box

import (
	"os"
	"path/filepath"
	"strconv"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/headroom"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/seccomp"
	"github.com/postern/postern/internal/sys/wire"
)

// bwrap inherits init's socket, then its own arguments and the filter.
const (
	argumentsFD = boxinit.ControlFD + 1
	seccompFD   = boxinit.ControlFD + 2
)

var initPath = filepath.Join(layout.OwnDir, boxinit.Name)

// launch is all that the helper needs to start bwrap. One detached mount comes
// with it for each of Trees.
type launch struct {
	Bwrap     wire.Text
	Arguments []byte // NUL-separated, so that they are in no process list
	Seccomp   []byte
	OwnFiles  map[string][]byte
	Trees     []string // where to attach each
	Underlays []Underlay
	Grafts    []graft
	Bounds    []bound
	// Loans come with one more detached mount, which is the lender's root.
	Loans []loan
	// Throwaway is the folder to stage, or "" for a tmpfs of ThrowawaySize.
	Throwaway     wire.Text
	ThrowawaySize headroom.Tmpfs
	SpareThreads  int
	AsRoot        bool
	// Serves asks for the FUSE device that some of the Grafts come from.
	Serves bool
	// Lookout asks for the file system that records attempts on files, unless it is nil.
	Lookout *lookoutOrders
	// ForGuest says that one more file comes last: the socket for coverOnRequest.
	ForGuest bool
}

func newLaunch(config Config, trees []tree) (*launch, error) {
	filter, err := seccomp.Filter()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l := &launch{
		Bwrap: wire.Text(config.Bwrap), Seccomp: filter, OwnFiles: config.Layout.OwnFiles,
		Underlays: config.Underlays, AsRoot: isRoot(), ForGuest: config.ForGuest,
		Throwaway: wire.Text(config.Throwaway.Dir), ThrowawaySize: config.Room.Tmpfs("/tmp"),
		Bounds: boundsOf(config.Layout.Mounts, config.Room), SpareThreads: config.Room.IdleThreads(),
	}
	sources := make(map[string]string)
	for i, t := range trees {
		sources[t.path] = filepath.Join(layout.Staging, strconv.Itoa(i))
		l.Trees = append(l.Trees, sources[t.path])
	}
	for _, argument := range l.divide(config.Layout.Mounts, sources, self) {
		l.Arguments = append(append(l.Arguments, argument...), 0)
	}
	l.Loans = loansOf(config.Layout)
	l.Lookout = newLookoutOrders(config)
	l.Serves = len(config.Layout.Served) > 0
	l.Grafts = append(l.Grafts, servedGrafts(config.Layout.Served)...)
	for _, cover := range config.Layout.Covers {
		l.Grafts = append(l.Grafts, graft{Source: wire.Text(cover.Source), Path: wire.Text(cover.Path)})
	}
	return l, nil
}

// divide returns bwrap's arguments, none newer than 0.8, and adds to l.Grafts what they leave to the helper.
func (l *launch) divide(mounts []layout.Mount, systemSources map[string]string, self string) []string {
	args := []string{
		// The nested user namespace has no power over the helper's network namespace.
		"--unshare-user", "--uid", strconv.Itoa(os.Geteuid()), "--gid", strconv.Itoa(os.Getegid()), "--cap-drop", "ALL",
		"--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--hostname", Hostname,
		"--new-session", "--seccomp", strconv.Itoa(seccompFD),
		"--proc", "/proc", "--dev", "/dev",
		// Init does one thing at a time, and starts sooner with fewer threads. The task does not inherit this.
		"--setenv", "GOMAXPROCS", "1",
	}
	for _, m := range mounts {
		switch {
		case m.Kind == layout.Link:
			args = append(args, "--symlink", m.Source, m.Path)
		case m.Kind == layout.Point && m.Source == "":
			args = append(args, "--dir", m.Path)
		case m.Source == "":
			mode := "0755"
			if m.Kind == layout.Empty && m.Path != "/run" {
				mode = "1777"
			}
			args = append(args, "--perms", mode, "--tmpfs", m.Path)
		default:
			source := m.Source
			if mapped, ok := systemSources[source]; ok && m.Kind == layout.System {
				source = mapped
			}
			args = append(args, l.bind(source, m, mounts)...)
		}
	}
	return append(args, "--ro-bind", self, initPath, "--chdir", "/")
}

// bind returns bwrap's part in showing source at a mount's path.
func (l *launch) bind(source string, m layout.Mount, all []layout.Mount) []string {
	writable := m.Kind == layout.Writable || m.Kind == layout.Empty
	g := graft{Source: wire.Text(source), Path: wire.Text(m.Path), Writable: writable, Device: m.Kind == layout.Device}
	switch {
	case m.LiesInLasting(all):
		// bwrap would follow a symlink that a task left on the way.
		g.MakesPoint = true
		l.Grafts = append(l.Grafts, g)
		return nil
	case g.Device:
		// bwrap cannot make a mount that is read-only and opens, so its own is only the mount point.
		l.Grafts = append(l.Grafts, g)
	case canGraft(m, all):
		l.Grafts = append(l.Grafts, g)
		return []string{"--dir", m.Path}
	case writable:
		return []string{"--bind", source, m.Path}
	}
	return []string{"--ro-bind", source, m.Path}
}
