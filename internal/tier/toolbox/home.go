package toolbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/plan/furnish"
	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
)

// A tool has a home of its own, because its caller's holds placeholders, an agent's state and the files
// that the caller's shell runs. It shares the caches, the places for programs, and what the call names.

// maxHomeLoans bounds the entries of the home that one call can borrow. Each is a mount.
const maxHomeLoans = 200

// installFolders are where package managers put what they install for the user.
var installFolders = []string{
	".local/bin", ".local/lib", ".local/share/pipx", ".local/share/uv", ".local/share/pnpm", "go/bin", ".cargo/bin", ".config/yarn/global", ".yarn/bin",
}

// installLists say what is in installFolders. Each call shares them as if it had named them.
var installLists = []string{".cargo/.crates.toml", ".cargo/.crates2.json"}

// crowdedFolders hold the files of many programs, so a call borrows only one entry of them.
var crowdedFolders = []string{".config", ".local", ".local/share", ".local/state", ".cargo"}

func (c *call) borrowHome(named []string) error {
	if c.own.layout.Over(c.home).Path != c.home {
		return nil // the box has no home
	}
	for _, name := range slices.Concat(furnish.CacheFolders(CachesOf(c.run.Inputs.Policy)), installFolders) {
		// If the caller has put something else there, the tool has a folder of its own.
		if path := filepath.Join(c.home, name); c.mayBorrow(path) && makeFolders(c.from.files, c.home, name) == nil {
			c.own.layout.Borrow(layout.Loan{Path: path, Writable: true, Alone: true}, true)
		}
	}
	for _, name := range installLists {
		named = append(slices.Clip(named), filepath.Join(c.home, name))
	}
	for _, path := range c.namedInHome(named) {
		info, _ := c.from.files.Stat(nameOf(path)) // what cannot be reached counts as absent
		switch {
		case !c.mayBorrow(path):
		case !info.Exists():
			c.expected = append(c.expected, path)
		case info.IsLink():
			c.copyLink(path)
		case len(c.own.layout.Loans) >= maxHomeLoans:
			return cure.With(fmt.Errorf("the call names more than %d entries of the home", maxHomeLoans), "Start it in a subfolder")
		case info.IsDir() || info.HasContent():
			c.own.layout.Borrow(layout.Loan{Path: path, Writable: true, Alone: true}, info.IsDir())
		}
	}
	return nil
}

func (c *call) copyLink(path string) {
	if target, err := c.from.files.Read(nameOf(path), unix.PathMax); err == nil {
		c.own.layout.AddLink(string(target), path)
	}
}

// namedInHome returns the entries of the home that hold the named paths. The home itself stands for all that have no dot.
func (c *call) namedInHome(named []string) []string {
	var entries []string
	for _, path := range named {
		if c.from.layout.Over(path).Path != c.home {
			continue
		}
		if path == c.home {
			c.expected = append(c.expected, c.home)
			entries = append(entries, slices.DeleteFunc(list(c.from.files, c.home), hasDot)...)
			continue
		}
		entry := ""
		for name := range strings.SplitSeq(strings.TrimPrefix(path, c.home+"/"), "/") {
			entry = filepath.Join(entry, name)
			if !slices.Contains(crowdedFolders, entry) {
				entries = append(entries, filepath.Join(c.home, entry))
				break
			}
		}
	}
	slices.Sort(entries)
	return slices.Compact(entries)
}

func hasDot(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

// mayBorrow is true for a place in both boxes' own homes that holds no agent's state and no file of Postern's.
func (c *call) mayBorrow(path string) bool {
	own, outer := c.own.layout, c.from.layout
	lendersKind := outer.Over(path).Kind
	if own.Over(path).Path != c.home || lendersKind != layout.Empty && lendersKind != layout.Point {
		return false
	}
	if isPrivate(path) && hasDot(c.topOf(path)) {
		return false
	}
	for _, kept := range c.run.Inputs.Policy.Filesystem.Keep {
		kept = hostpath.Expand(kept, c.home, c.home)
		if hostpath.Within(kept, path) || hostpath.Within(path, kept) {
			return false
		}
	}
	for _, files := range []map[string][]byte{own.HomeFiles, c.first.layout.HomeFiles} {
		for file := range files {
			if hostpath.Within(file, path) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(own.Mounts, func(m layout.Mount) bool { return m.Kind == layout.Link && hostpath.Within(path, m.Path) })
}

// makeFolders makes a folder below base, with those on the way, and follows no link.
func makeFolders(files *tree.Tree, base, name string) error {
	path := base
	if _, isFolder := find(files, filepath.Join(base, name)); isFolder {
		return nil
	}
	for part := range strings.SplitSeq(name, "/") {
		path = filepath.Join(path, part)
		if err := files.Mkdir(nameOf(path), 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	if _, isFolder := find(files, path); !isFolder {
		return unix.ENOTDIR
	}
	return nil
}

// makeHome makes the tool's own folders beside the run's, or else in memory.
func (c *call) makeHome() (box.Throwaway, error) {
	shape := c.borrowing.OnDisk(c.run.Inputs.Workspace)
	state := hostpath.Real(c.run.Inputs.Dirs.State)
	if !hostpath.Within(c.site.Disk.Dir(), state) {
		return box.Throwaway{Fill: func(root *os.File) (err error) {
			c.own.disk, err = throwaway.MakeIn(root, shape.Folders)
			return err
		}}, nil
	}
	written := c.run.Session.Record
	var err error
	c.own.disk, err = throwaway.Make(state, hostpath.Real(written.Dir()), fmt.Sprint(written.ID(), "-tool-", c.number), shape)
	if err != nil {
		return box.Throwaway{}, fmt.Errorf("cannot make the tool's home: %w", err)
	}
	return box.Throwaway{Dir: c.own.disk.Dir()}, nil
}

// handBack runs when the tool's processes have ended. It moves what the call has named, and
// the tool has made, to the caller's home. The error says what the caller does not get.
func (c *call) handBack() error {
	home, err := tree.Open(filepath.Join(c.own.disk.Dir(), string(throwaway.Home)))
	if err != nil {
		return nil // the box has no home
	}
	defer home.Close()
	var lacking []string
	for _, name := range c.madeOnRequest(home) {
		if c.moveToCaller(home, name) != nil {
			lacking = append(lacking, "~/"+name)
		}
	}
	lacking = append(lacking, c.changedSettings(home)...)
	if len(lacking) == 0 {
		return nil
	}
	return cure.With(fmt.Errorf("the tool %s has a home of its own, so its caller does not get what it wrote to %s", c.tool.Name, listSome(lacking)),
		"To run a command outside its tool, start the program by its path")
}

func (c *call) madeOnRequest(home *tree.Tree) []string {
	var names []string
	for _, path := range c.expected {
		if path != c.home {
			names = append(names, strings.TrimPrefix(path, c.home+"/"))
			continue
		}
		for _, name := range list(home, ".") {
			entry := filepath.Join(c.home, name)
			if !hasDot(name) && c.mayBorrow(entry) && !c.borrowing.HasMountWithin(entry) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		exists, _ := find(home, name)
		return !exists || c.borrowing.HasMountWithin(filepath.Join(c.home, name))
	})
}

func (c *call) moveToCaller(home *tree.Tree, name string) error {
	callers, err := tree.Open(filepath.Join(c.from.disk.Dir(), string(throwaway.Home)))
	if err != nil {
		return err
	}
	defer callers.Close()
	if err := makeFolders(c.from.files, c.home, filepath.Dir(name)); err != nil {
		return err
	}
	// The caller's home may be an overlay, which would not notice a name that it has once found absent.
	// So the entry arrives under a new name, and gets its own through the caller's box.
	arrival := ".postern-" + rand.Text()
	if err := moveBetween(home, name, callers, arrival); err != nil {
		return err
	}
	err = c.from.files.Rename(nameOf(filepath.Join(c.home, arrival)), nameOf(filepath.Join(c.home, name)))
	if err != nil {
		return errors.Join(err, moveBetween(callers, arrival, home, name))
	}
	return nil
}

func moveBetween(from *tree.Tree, oldName string, to *tree.Tree, newName string) error {
	return from.At("move", oldName, func(oldDir int, oldBase string) error {
		return to.At("move", newName, func(newDir int, newBase string) error {
			return unix.Renameat2(oldDir, oldBase, newDir, newBase, unix.RENAME_NOREPLACE)
		})
	})
}

// clearHome keeps the rest of the tool's work in the record, as the run's is kept.
func (c *call) clearHome() {
	c.noteTemporaryFiles()
	places := throwaway.Box{Home: c.home, Workspace: c.run.Inputs.Workspace, Furniture: c.borrowing.Furniture(), Copies: c.borrowing.Copies}
	kept := filepath.Join(KeptDir(c.run.Session.Record.Dir()), fmt.Sprint(c.tool.Name, "-", c.number))
	c.ledger.keep(func(limits throwaway.Limits) (record.Leftovers, error) { return c.own.disk.Clear(kept, places, limits) })
}

// KeptDir returns the folder of a record that has what tools left in their homes.
func KeptDir(recordDir string) string { return filepath.Join(recordDir, record.KeptDir, "tools") }

// noteTemporaryFiles names what looks like a result in the tool's own /tmp, where its caller would look in vain.
func (c *call) noteTemporaryFiles() {
	tmp, err := tree.Open(filepath.Join(c.own.disk.Dir(), string(throwaway.Temporary("/tmp"))))
	if err != nil {
		return // it is kept like the home
	}
	defer tmp.Close()
	var results []string
	for _, name := range list(tmp, ".") {
		isScratch := hasDot(name) || containsAny(strings.ToLower(name), []string{"cache", "tmp", "temp", ".lock", "hsperfdata", "chromium", "yarn--", "xfs-"})
		if path := "/tmp/" + name; !isScratch && !c.borrowing.HasMountWithin(path) {
			results = append(results, path)
		}
	}
	if len(results) > 0 {
		slices.Sort(results)
		c.ledger.say(fmt.Sprintf("the tool %s left %s in a /tmp of its own, which is gone; it gets its caller's if the call names a path there",
			c.tool.Name, listSome(results)))
	}
}
