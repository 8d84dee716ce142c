package box

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// graft is a host folder that the helper mounts into the root that bwrap made.
// bwrap rereads the mount table for every bind, which takes a quarter of a
// millisecond each; so it only makes the mount point where that is enough.
type graft struct {
	Source, Path wire.Text
	Writable     bool
	// Device lets the task open the node at Source.
	Device bool
	// MakesPoint is set if bwrap has made no mount point.
	MakesPoint bool
	// Alone leaves out the mounts below Source.
	Alone bool
}

// canGraft is true for a folder that has no mount below it and no host folder above it.
func canGraft(m layout.Mount, all []layout.Mount) bool {
	if m.Kind == layout.System && isDynamic() {
		return false // init starts before the grafts, and needs its loader and libraries
	}
	nested := func(other layout.Mount) bool {
		below := hostpath.Within(other.Path, m.Path) && !other.LiesInLasting(all) // The helper mounts those afterwards.
		above := other.Kind != layout.Empty && other.Kind != layout.Passage && hostpath.Within(m.Path, other.Path)
		return other != m && (below || above)
	}
	info, err := os.Stat(m.Source)
	isFolder := m.Kind == layout.Empty || err == nil && info.IsDir() // only the helper sees the former's source
	return isFolder && m.Path != layout.OwnDir && !slices.ContainsFunc(all, nested)
}

// isDynamic is true for a binary that a loader started, as after a `go install` with cgo.
func isDynamic() bool {
	const loaderBase = 7 // AT_BASE
	vector, err := unix.Auxv()
	return err != nil || slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == loaderBase && entry[1] != 0 })
}

// detach copies the source's mounts. It runs in the helper's own mount namespace.
func (g graft) detach() (int, error) {
	source, err := openWithoutLinks(string(g.Source))
	if err != nil {
		return 0, fmt.Errorf("open %s: %w", g.Source, err)
	}
	defer unix.Close(source)
	attributes := uint64(unix.MOUNT_ATTR_NOSUID)
	if !g.Device {
		attributes |= unix.MOUNT_ATTR_NODEV
	}
	if !g.Writable {
		attributes |= unix.MOUNT_ATTR_RDONLY
	}
	clone := cloneTree
	if g.Alone {
		clone = cloneMount
	}
	tree, err := clone(source, "", attributes)
	if err != nil {
		return 0, fmt.Errorf("copy the mounts of %s: %w", g.Source, err)
	}
	return tree, nil
}

// attach mounts what detach returned, and closes it. It runs in the box's mount namespace.
func (g graft) attach(tree int) error {
	defer unix.Close(tree)
	if g.MakesPoint {
		if err := makePointFor(tree, string(g.Path)); err != nil {
			return err
		}
	}
	target, err := openWithoutLinks(string(g.Path))
	if err == nil {
		defer unix.Close(target)
		err = moveTree(tree, target)
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", g.Path, err)
	}
	return nil
}

// openWithoutLinks opens the path's last element itself, even if that is a link.
func openWithoutLinks(path string) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(unix.AT_FDCWD, path, how)
}

// cloneTree copies the mounts at path, or at dir if path is "". The copy is
// private: a mount that the host makes later would arrive without the attributes.
func cloneTree(dir int, path string, attributes uint64) (int, error) {
	return cloneMounts(dir, path, attributes, unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
}

// cloneMount is cloneTree without the mounts below.
func cloneMount(dir int, path string, attributes uint64) (int, error) {
	return cloneMounts(dir, path, attributes, unix.AT_EMPTY_PATH)
}

func cloneMounts(dir int, path string, attributes uint64, extent uint) (int, error) {
	tree, err := unix.OpenTree(dir, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|extent)
	if err != nil {
		return 0, err
	}
	if err := unix.MountSetattr(tree, "", extent, &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE}); err != nil {
		unix.Close(tree)
		return 0, err
	}
	return tree, nil
}

func moveTree(tree, target int) error {
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}
