// Package throwaway holds the folders of a box that are on disk and last for one
// run, such as its home. At the end it keeps the work that the task left there,
// and removes the rest.
//
// Each run has one folder, named by its id. That holds a lock, and a Folder for
// each place in the box. The next run clears it away if Postern was killed.
package throwaway

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Folder is the name of one throwaway folder on disk. It says all that a later
// run needs to know: where the folder was in the box, and whether it is kept.
type Folder string

// Home is the box's home.
const Home Folder = "home"

const (
	// rootName carries the version of this format.
	rootName        = "throwaway-v1"
	lockName        = "lock"
	temporarySuffix = ".temporary"
	folderMode      = 0o755
)

// Beside names a system folder, such as /tmp, that holds the workspace. Its files are kept like the home's.
func Beside(path string) Folder { return Folder(strings.ReplaceAll(path[1:], "/", "-")) }

// Temporary names a system folder of which nothing is kept.
func Temporary(path string) Folder { return Beside(path) + temporarySuffix }

func (f Folder) isTemporary() bool { return strings.HasSuffix(string(f), temporarySuffix) }

// path returns where a Folder that is kept was in the box.
func (f Folder) path(home string) string {
	if f == Home {
		return home
	}
	return "/" + strings.ReplaceAll(string(f), "-", "/")
}

func (f Folder) mode() fs.FileMode {
	if f == Home {
		return folderMode
	}
	return fs.ModeSticky | 0o777
}

// Disk is one run's throwaway folders. Its holder has their lock.
type Disk struct {
	dir      string
	lock     *os.File
	folders  []Folder
	skeleton map[string]bool
	// spare is where the skeleton goes after the run, or "".
	spare      string
	isVolatile bool
}

// Make makes a run's folders in Postern's state folder. If that cannot be written, as
// with a read-only home, they go in the record, where no later run looks for them.
func Make(state, recordDir, id string, shape Shape) (*Disk, error) {
	root := filepath.Join(state, rootName)
	disk := &Disk{
		dir:      filepath.Join(root, id),
		folders:  shape.Folders,
		skeleton: shape.Skeleton,
		spare:    filepath.Join(root, shape.spareName()),
	}
	if !disk.takeSpare() {
		trimSpares(root)
		if err := disk.create(recordDir); err != nil {
			return nil, errors.Join(err, disk.remove())
		}
	}
	for _, folder := range disk.folders {
		if err := disk.makeFolder(folder); err != nil {
			return nil, errors.Join(err, disk.remove())
		}
	}
	return disk, nil
}

// create takes the lock before any Folder is made, which Abandoned relies on.
func (d *Disk) create(recordDir string) (err error) {
	if os.MkdirAll(d.dir, 0o700) != nil {
		d.dir = filepath.Join(recordDir, rootName)
		d.spare = ""
		if err := os.Mkdir(d.dir, 0o700); err != nil {
			return err
		}
	}
	d.lock, err = os.OpenFile(filepath.Join(d.dir, lockName), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := unix.Flock(int(d.lock.Fd()), unix.LOCK_EX); err != nil {
		return &fs.PathError{Op: "lock", Path: d.lock.Name(), Err: err}
	}
	d.takeReserve()
	return nil
}

func (d *Disk) makeFolder(folder Folder) error {
	err := os.Mkdir(d.pathOf(folder), folderMode)
	if errors.Is(err, fs.ErrExist) { // in a spare
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(d.pathOf(folder), folder.mode())
}

// tryLock returns the lock of the Disk in dir, or nil if it is taken. Only its holder moves or removes dir.
func tryLock(dir string) *os.File {
	path := filepath.Join(dir, lockName)
	lock, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		held, _ := lock.Stat()
		current, _ := os.Stat(path)
		if os.SameFile(held, current) {
			return lock
		}
	}
	lock.Close()
	return nil
}

// Abandoned returns the folders of the runs that ended without clearing them away.
func Abandoned(state string) []*Disk {
	root := filepath.Join(state, rootName)
	runs, _ := os.ReadDir(root) // absent if the state folder cannot be written
	var disks []*Disk
	for _, run := range runs {
		if strings.HasPrefix(run.Name(), sparePrefix) {
			continue
		}
		if disk := adopt(filepath.Join(root, run.Name())); disk != nil {
			disks = append(disks, disk)
		}
	}
	return disks
}

// adopt returns nil for a run that is alive, or has yet to take its lock.
func adopt(dir string) *Disk {
	disk := &Disk{dir: dir, lock: tryLock(dir)}
	if disk.lock == nil {
		return nil
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			disk.folders = append(disk.folders, Folder(entry.Name()))
		}
	}
	if err != nil || len(disk.folders) == 0 {
		disk.lock.Close()
		return nil
	}
	return disk
}

// Dir returns the folder that holds each Folder.
func (d *Disk) Dir() string { return d.dir }

// RunID returns the id of the run that left an Abandoned Disk.
func (d *Disk) RunID() string { return filepath.Base(d.dir) }

func (d *Disk) pathOf(folder Folder) string { return filepath.Join(d.dir, string(folder)) }

// remove takes the lock's file last, so that a later run finishes a removal that is cut short.
func (d *Disk) remove() error {
	defer d.lock.Close()
	for _, folder := range d.folders {
		if err := removeAll(d.pathOf(folder)); err != nil {
			return err
		}
	}
	d.lock.Close()          // NFS cannot remove a folder that holds an open file
	return removeAll(d.dir) // a box that was killed as it started can leave a closed folder of its overlay
}
