package box

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/activity"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// Where the helper mounts the recorder's file system and the home's overlay, in its own mount namespace.
const (
	lookoutDir     = layout.Staging + "/lookout"
	watchedHomeDir = layout.Staging + "/watched-home"
	// overlayWorkDir must be on the same mount as the home. Its suffix marks it as a throwaway folder that is not kept.
	overlayWorkDir = layout.StagedDisk + "/overlay.temporary"
)

// lookoutOrders ask the helper to mount the file system that records attempts on files.
type lookoutOrders struct {
	Home wire.Text
	// HomeSource is the throwaway folder that bwrap mounts there, or "" if the box has no such home.
	HomeSource string
}

// lookout is that file system, in the helper's care. A nil one watches nothing.
type lookout struct {
	// tree is a detached mount of the whole file system.
	tree int
	home string
	// awaitHome returns a detached mount of the home's overlay.
	awaitHome func() (int, error)
}

// startLookout runs in the helper's own mount namespace. The overlay is mounted while bwrap works.
func startLookout(supervisor *helperConn, orders *lookoutOrders) (*lookout, error) {
	if orders == nil {
		return nil, nil //nolint:nilnil // a nil lookout is usable
	}
	device, err := mountFUSE(lookoutDir)
	if err != nil {
		return nil, supervisor.Send(helperReport{Unwatched: err.Error()})
	}
	defer unix.Close(device)
	proc, err := unix.Open("/proc", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(proc)
	if err := supervisor.Send(helperReport{}, device, proc); err != nil {
		return nil, err
	}
	l := &lookout{home: string(orders.Home)}
	l.awaitHome = sync.OnceValues(func() (int, error) { return mountWatchedHome(orders.HomeSource) })
	go l.awaitHome() //nolint:errcheck // a later call returns the same result
	l.tree, err = cloneTree(unix.AT_FDCWD, lookoutDir, inert)
	return l, err
}

// mountWatchedHome puts the recorder's empty layer below the home. The package activity says why.
func mountWatchedHome(source string) (int, error) {
	if source == "" {
		return 0, errors.New("the box has no home of its own")
	}
	tidyWorkDir()
	if err := errors.Join(os.MkdirAll(overlayWorkDir, 0o700), os.Mkdir(watchedHomeDir, 0o700)); err != nil {
		return 0, err
	}
	// Without "volatile", the end of the run would wait for all that the disk has yet to write.
	// Without "xino", files and their folders would seem to be on different devices.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile,xino=on",
		filepath.Join(lookoutDir, activity.HomeLayer), source, overlayWorkDir)
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	// Since Linux 6.6, an overlay marks its upper folder with a UUID unless it is told not to.
	err := unix.Mount("overlay", watchedHomeDir, "overlay", flags, options+",uuid=null")
	if errors.Is(err, unix.EINVAL) {
		err = unix.Mount("overlay", watchedHomeDir, "overlay", flags, options)
	}
	tidyWorkDir()
	if err != nil {
		return 0, fmt.Errorf("the home's file system cannot be part of an overlay (%w)", err)
	}
	return detachIfWritable(watchedHomeDir)
}

// tidyWorkDir undoes what a mount leaves: closed folders, which the user could not
// remove, and the mark of a volatile overlay, which would refuse the next mount.
func tidyWorkDir() {
	work := filepath.Join(overlayWorkDir, "work")
	_ = os.Chmod(work, 0o700) // it is absent before the first mount
	_ = os.RemoveAll(filepath.Join(work, "incompat"))
}

// detachIfWritable is needed because the kernel mounts an overlay read-only if it cannot use the work folder.
func detachIfWritable(path string) (int, error) {
	if err := unix.Access(path, unix.W_OK); err != nil {
		return 0, fmt.Errorf("an overlay on the home cannot be written (%w)", err)
	}
	return cloneTree(unix.AT_FDCWD, path, 0)
}

// watchHome puts the overlay on the box's home, and moves the mounts in the home onto that.
// It runs in the box's mount namespace. If there is no overlay, it says why, and changes nothing.
func (l *lookout) watchHome(mountTable *os.File) (unwatched string, err error) {
	if l == nil {
		return "", nil
	}
	overlay, err := l.awaitHome()
	if err != nil {
		return err.Error(), nil
	}
	defer unix.Close(overlay)
	inside, err := mountsOn(l.home, mountTable)
	if err != nil {
		return "", err
	}
	trees := []int{overlay}
	for _, path := range inside {
		tree, err := openWithoutLinks(path)
		if err != nil {
			return "", fmt.Errorf("open %s: %w", path, err)
		}
		defer unix.Close(tree)
		trees = append(trees, tree)
	}
	for i, path := range slices.Concat([]string{l.home}, inside) {
		if err := moveTreeTo(trees[i], path); err != nil {
			return "", fmt.Errorf("mount %s: %w", path, err)
		}
	}
	return "", nil
}

// mountsOn lists the mount points below a folder that lie below no other.
func mountsOn(folder string, mountTable *os.File) ([]string, error) {
	table, err := mountinfo.GetMountsFromReader(io.NewSectionReader(mountTable, 0, math.MaxInt64), nil)
	var points []string
	for _, m := range table {
		if m.Mountpoint != folder && hostpath.Within(m.Mountpoint, folder) {
			points = append(points, m.Mountpoint)
		}
	}
	slices.Sort(points)
	var outermost []string
	for _, point := range points {
		if !hostpath.WithinAny(point, outermost) {
			outermost = append(outermost, point)
		}
	}
	return outermost, err
}

func moveTreeTo(tree int, path string) error {
	target, err := openWithoutLinks(path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return moveTree(tree, target)
}
