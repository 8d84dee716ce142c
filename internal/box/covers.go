package box

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/activity"
	"github.com/postern/postern/internal/box/layout"
)

// The names of what a hidden path shows, in the store.
const (
	emptyFolder  = "empty.d"
	closedFile   = "closed"
	closedFolder = "closed.d"
	// lookoutFolder has a cover for each hidden path, which takes the place of those above.
	lookoutFolder = "lookout"
)

// inert mounts already have every flag that a sandbox in the box would want to
// add. It could not add one, since it cannot reach them.
const inert = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// covers makes the mounts of guards. It runs in the box's mount namespace.
type covers struct {
	// store is a tmpfs in the box that is itself covered, so only this descriptor reaches it.
	store int
	pins  int
	// lookout is nil if attempts on hidden paths are not recorded.
	lookout *lookout
}

// newCovers must be called before the task starts. It makes the store only if it will be needed.
func newCovers(orders guardOrders, lookout *lookout) (*covers, error) {
	c := &covers{store: -1, lookout: lookout}
	usesStore := func(g guard) bool { return g.Kind == layout.Pin || g.Kind == layout.Hide }
	if !orders.Watch.IsNeeded() && !slices.ContainsFunc(orders.Guards, usesStore) {
		return c, nil
	}
	if err := c.makeStore(filepath.Join(layout.OwnDir, layout.EmptyFolder)); err != nil {
		return nil, fmt.Errorf("make a place for the guards: %w", err)
	}
	return c, nil
}

func (c *covers) makeStore(path string) (err error) {
	if err := unix.Mount("tmpfs", path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755"); err != nil {
		return err
	}
	c.store, err = openWithoutLinks(path)
	if err != nil {
		return err
	}
	err = errors.Join(
		unix.Mkdirat(c.store, emptyFolder, 0o755),
		unix.Mkdirat(c.store, closedFolder, 0),
		os.WriteFile(filepath.Join(path, closedFile), nil, 0),
	)
	if err != nil {
		return err
	}
	if c.lookout != nil {
		place := filepath.Join(path, lookoutFolder)
		if err := errors.Join(os.Mkdir(place, 0o755), moveTreeTo(c.lookout.tree, place)); err != nil {
			return err
		}
	}
	return mountCopy(c.store, emptyFolder, inert, c.store)
}

// mount puts a guard on target, which is what stands at its path.
func (c *covers) mount(g guard, target int, isFolder bool) error {
	switch {
	case g.Kind == layout.Pin && isFolder && filepath.Base(string(g.Path)) != ".git":
		return c.pin(target)
	case g.Kind == layout.Pin:
		// A git folder is not searched for hidden files, so no rename may lead into it.
		return mountCopy(target, "", 0, target)
	case g.Kind == layout.Freeze:
		return mountCopy(target, "", unix.MOUNT_ATTR_RDONLY, target)
	case g.Kind == layout.Replace:
		return mountCopy(target, filepath.Join(layout.OwnDir, g.Source), unix.MOUNT_ATTR_RDONLY, target)
	case c.lookout != nil:
		name := activity.CoverName(string(g.Path), isFolder, g.Unreadable)
		return mountCopy(c.store, lookoutFolder+"/"+name, inert, target)
	}
	return mountCopy(c.store, hidingSource(isFolder, g.Unreadable), inert, target)
}

func hidingSource(isFolder, unreadable bool) string {
	switch {
	case isFolder && unreadable:
		return closedFolder
	case isFolder:
		return emptyFolder
	case unreadable:
		return closedFile
	}
	return filepath.Join(layout.OwnDir, layout.EmptyFile)
}

// pin keeps a folder from being renamed or removed. Linux refuses both if the folder
// is a mount point anywhere in the namespace. So the mount goes on a second view of the
// folder, in the store, and files can still be renamed into and out of the task's view.
func (c *covers) pin(folder int) error {
	c.pins++
	name := strconv.Itoa(c.pins)
	if err := unix.Mkdirat(c.store, name, 0o755); err != nil {
		return err
	}
	place, err := unix.Openat(c.store, name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(place)
	view, err := cloneTree(folder, "", inert)
	if err != nil {
		return err
	}
	defer unix.Close(view)
	if err := moveTree(view, place); err != nil {
		return err
	}
	return mountCopy(c.store, emptyFolder, inert, view)
}

// mountCopy mounts on target what is at path, or at dir if path is "".
func mountCopy(dir int, path string, attributes uint64, target int) error {
	tree, err := cloneTree(dir, path, attributes)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return moveTree(tree, target)
}
