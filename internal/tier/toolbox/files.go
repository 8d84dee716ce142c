package toolbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/hidden"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/internal/tier/shim"
)

// These bound what is read of a folder that a task can fill: at once, and in a search that must be complete.
const (
	maxListed   = 10_000
	maxSearched = 1_000_000
)

// temporaryFolders are lent as a whole to a call that names anything in them, since the tool may make that.
var temporaryFolders = []string{"/tmp", "/var/tmp", "/dev/shm"}

// privateNames are globs for where agents, multiplexers and editors keep their state, in a
// home, a cache or a temporary folder. Those may also start with a dot.
const privateNames = "claude* codex* gemini* opencode* pi pi-* aider* copilot* cursor* vscode* tmux-* screen ssh ssh-* gnupg"

func isPrivate(path string) bool {
	name := strings.TrimPrefix(filepath.Base(path), ".")
	for glob := range strings.FieldsSeq(privateNames) {
		if matches, _ := filepath.Match(glob, name); matches { // the globs are well formed
			return true
		}
	}
	return false
}

// layOut fits the tool's planned box to its caller and to the call.
func (c *call) layOut() error {
	own := c.tool.layout.Clone()
	c.own.layout = own
	own.LimitTo(c.from.layout)
	shim.Table{Commands: c.commands, Inside: c.own.chain}.Install(own)
	configured := c.carrySettings()

	c.readPlaces()
	named := c.namedPlaces(configured)
	c.borrowTemporary(named)
	if err := c.borrowHome(named); err != nil {
		return err
	}
	hide, err := c.hiddenInScratch()
	if err != nil {
		return err
	}
	private, err := c.privateInLoans()
	if err != nil {
		return err
	}
	sockets, err := c.foreignSockets()
	if err != nil {
		return err
	}
	c.hidden = slices.Concat(hide, private, sockets)
	own.HideToo(c.hidden)
	for _, g := range own.Guards {
		if !c.isLent(g.Path) {
			continue // among the host's files, the tool's helper hides the closed folder itself
		}
		if err := c.checkReachable(g.Path); err != nil {
			return err
		}
	}
	// A guard needs something to stand on, and the task or the user may have removed that.
	own.Guards = slices.DeleteFunc(own.Guards, func(g layout.Guard) bool {
		exists, _ := c.findAnywhere(c.from.files, g.Path)
		return !exists
	})
	c.borrowing = own.Clone()
	c.borrowing.BorrowWithin(c.first.layout.WritableHostFolders(), func(path string) (bool, bool) { return c.findAnywhere(c.from.files, path) })
	return nil
}

// checkReachable fails for a path behind a closed folder that the tool shares. Postern cannot guard
// that path, while a tool can close the folder in one call and open it in the next.
func (c *call) checkReachable(path string) error {
	if !c.isShared(path) {
		return nil
	}
	var failure error
	err := c.lookAt(c.from.files, path, func() { _, failure = c.from.files.Stat(nameOf(path)) })
	if errors.Is(failure, unix.EACCES) {
		return cure.With(fmt.Errorf("cannot guard %.200s, because a folder on the way to it is closed", path), "Open that folder with `chmod u+rx`")
	}
	return err
}

// find says what a box has at a real path.
func find(files *tree.Tree, path string) (exists, isFolder bool) {
	info, _ := files.Stat(nameOf(path)) // what cannot be reached counts as absent
	return info.Exists(), info.IsDir()
}

// nameOf returns an absolute path's name in a box's root.
func nameOf(path string) string { return filepath.Join(".", path) }

// list returns the paths of a folder's first entries.
func list(files *tree.Tree, folder string) []string {
	dir, err := files.OpenFile(nameOf(folder), unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	paths, _ := dir.Readdirnames(maxListed) // it fails if there is none
	for i, name := range paths {
		paths[i] = filepath.Join(folder, name)
	}
	return paths
}

// namedPlaces returns the paths that the call names in the caller's own folders, such as its /tmp, with the configured ones there.
func (c *call) namedPlaces(configured []string) []string {
	places := slices.DeleteFunc(configured, func(path string) bool { return isPrivate(c.topOf(path)) })
	places = slices.AppendSeq(places, maps.Keys(c.named))
	for name, value := range variablesOf(c.asked.Env) {
		if name == "TMPDIR" || name == "OLDPWD" || name == "_" {
			continue
		}
		given := shim.PathsIn(c.from.variables[name])
		for _, path := range shim.PathsIn(value) {
			if !slices.Contains(given, path) && !isPrivate(c.topOf(path)) && !strings.ContainsAny(path, ":;") {
				places = append(places, path)
			}
		}
	}
	slices.Sort(places)
	return slices.DeleteFunc(slices.Compact(places), func(path string) bool {
		return path != filepath.Clean(path) || c.from.layout.Over(path).Kind != layout.Empty
	})
}

// topOf returns the entry of one of the caller's own folders that is a path or holds it.
func (c *call) topOf(path string) string {
	folder := c.from.layout.Over(path).Path
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, folder), "/"), "/")
	return filepath.Join(folder, name)
}

func (c *call) borrowTemporary(named []string) {
	for _, folder := range temporaryFolders {
		isInside := func(path string) bool { return c.from.layout.Over(path).Path == folder }
		if slices.ContainsFunc(named, isInside) {
			c.own.layout.Borrow(layout.Loan{Path: folder, Writable: true, Alone: true}, true)
		}
	}
}

// privateInLoans returns what the tool must not have of the caller's own folders that it gets.
func (c *call) privateInLoans() ([]string, error) {
	own, outer := c.own.layout, c.from.layout
	named := make(map[string]bool)
	for place := range c.named {
		named[c.topOf(place)] = true
	}
	var private []string
	folders := []string{filepath.Join(c.home, ".cache")}
	for _, loan := range own.Loans {
		if slices.Contains(temporaryFolders, loan.Path) {
			folders = append(folders, loan.Path)
		}
		// A write to the bare mount point of a grant would be lost.
		for _, path := range outer.MountsBelow(loan.Path) {
			if own.Over(path).Path != path {
				private = append(private, path)
			}
		}
	}
	for _, g := range outer.Guards {
		if g.Kind == layout.Hide && c.isLent(g.Path) {
			private = append(private, g.Path)
		}
	}
	for _, folder := range folders {
		paths, err := listPrivate(c.from.files, folder)
		if err != nil {
			return nil, cure.With(fmt.Errorf("cannot look for the agents' folders in %s: %w", folder, err), "Clear that folder, or make it readable")
		}
		for _, path := range paths {
			if !named[path] && c.isShared(path) && own.MountsBelow(path) == nil && own.Over(path).Path != path {
				private = append(private, path)
			}
		}
	}
	return private, nil
}

// listPrivate returns all the private entries of a folder, or fails: an earlier call may have filled it, or changed its mode, to have one missed.
func listPrivate(files *tree.Tree, folder string) (paths []string, err error) {
	if _, isFolder := find(files, folder); !isFolder {
		return nil, nil
	}
	dir, err := files.OpenFile(nameOf(folder), unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	for searched := 0; searched < maxSearched && len(paths) <= hidden.MaxMatches; {
		names, err := dir.Readdirnames(maxListed)
		if errors.Is(err, io.EOF) {
			return paths, nil
		}
		if err != nil {
			return nil, err
		}
		searched += len(names)
		for _, name := range names {
			if isPrivate(name) {
				paths = append(paths, filepath.Join(folder, name))
			}
		}
	}
	return nil, errors.New("it has too many entries")
}

// isLent reports whether a path lies in one of the caller's own folders that the tool gets.
func (c *call) isLent(path string) bool {
	over := c.own.layout.Over(path).Path
	return slices.ContainsFunc(c.own.layout.Loans, func(loan layout.Loan) bool { return loan.Path == over })
}

// isShared reports whether both boxes have the same writable file at a path.
func (c *call) isShared(path string) bool {
	return c.isLent(path) || c.own.layout.Over(path).Kind == layout.Writable
}

// hiddenInScratch returns the matches of the tool's own `hide` in a disposable workspace.
// The tool's helper finds all others, since it searches the host.
func (c *call) hiddenInScratch() ([]string, error) {
	if !c.run.Inputs.Disposable || len(c.tool.Filesystem.Hide) == 0 {
		return nil, nil
	}
	root, err := c.from.files.OpenFile(".", unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	rules := c.own.layout.Watch.Rules
	rules.Roots = []wire.Text{wire.Text(c.run.Inputs.Workspace)}
	matches, err := hidden.Search{Set: hidden.NewSet(rules), Host: int(root.Fd()), MaxNames: hidden.MaxNames}.All()
	return slices.DeleteFunc(matches, func(path string) bool { return !hostpath.Within(path, c.run.Inputs.Workspace) }), err
}
