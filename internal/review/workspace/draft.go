package workspace

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/tree"
)

// draft changes a fresh copy or upper layer before it is mounted, as a task's writes would. It follows no symlink.
type draft struct {
	root
	isOverlay bool
	// mounted are the paths that the box mounts or guards. They were judged by the host's files, so they must stay as those are.
	mounted []string
	// hidden are the paths that the task does not see, and that no patch covers.
	hidden []string
	// earlier has the files of the earlier run, which give new folders their permissions.
	earlier *tree.Tree
	carrier *carrier
	// modes are the permissions of the folders that have been opened for writing.
	modes map[string]uint32
}

// holder returns the tree that decides what the task finds at a name.
func (d *draft) holder(name string) *tree.Tree {
	if info, _ := d.left.Stat(name); !d.isOverlay || info.Exists() || covers(d.left, name) {
		return d.left
	}
	return d.host
}

// stat describes what the task would find at a name.
func (d *draft) stat(name string) tree.Info {
	info, _ := d.holder(name).Stat(name) // changing what cannot be seen reports a failure
	if isWhiteout(info) {
		return tree.Info{}
	}
	return info
}

func (d *draft) read(name string) (blob patch.Blob, err error) {
	blob.Mode = patch.ModeOf(d.stat(name))
	if blob.Mode != patch.Absent {
		blob.Content, err = d.holder(name).Read(name, patch.MaxFileSize)
	}
	return blob, err
}

// isEmptyFolder reports whether the task would find a folder with nothing in it.
func (d *draft) isEmptyFolder(dir string) bool {
	if !d.stat(dir).IsDir() {
		return false
	}
	written, _ := d.left.List(dir) // either tree may lack the folder
	own, _ := d.host.List(dir)
	return !slices.ContainsFunc(slices.Concat(written, own), func(name string) bool { return d.stat(name).Exists() })
}

func (d *draft) isMounted(name string) bool {
	full := path.Join(d.path, name)
	holdsMount := slices.ContainsFunc(d.mounted, func(mounted string) bool { return hostpath.Within(mounted, full) })
	return holdsMount || hostpath.WithinAny(full, d.hidden)
}

func (d *draft) checkUnmounted(name string) error {
	if !d.isMounted(name) {
		return nil
	}
	err := fmt.Errorf("its task changed %s, and this run grants, hides or guards a path there", safetext.Escape(name))
	return cure.With(err, "Resume with the --read, --write and --hide that the earlier run had")
}

// errInTheWay is a conflict between a folder and a file of the same name.
var errInTheWay = errors.New("one side has a folder where the other has a file")

// openFolder sees to it that a folder is there, and can be written to until close.
func (d *draft) openFolder(dir string) error {
	if _, isOpen := d.modes[dir]; isOpen {
		return nil
	}
	if dir != "." {
		if err := d.openFolder(path.Dir(dir)); err != nil {
			return err
		}
	}
	found := d.stat(dir)
	if found.Exists() && !found.IsDir() {
		return errInTheWay
	}
	if written, _ := d.left.Stat(dir); !written.IsDir() {
		if err := d.makeFolder(dir, isWhiteout(written)); err != nil {
			return err
		}
	}
	if !found.Exists() {
		found, _ = d.earlier.Stat(dir)
	}
	d.modes[dir] = 0o755
	if found.IsDir() {
		d.modes[dir] = found.Mode & 0o7777
	}
	return unix.Chmod(d.left.Path(dir), d.modes[dir]|0o700)
}

func (d *draft) makeFolder(dir string, replaces bool) error {
	if !replaces {
		return d.left.Mkdir(dir, 0o700)
	}
	if err := errors.Join(os.Remove(d.left.Path(dir)), d.left.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	return unix.Lsetxattr(d.left.Path(dir), opaqueAttribute, []byte("y"), 0)
}

// clear takes a name out of the copy or the upper layer. Afterwards only real folders lead to it.
func (d *draft) clear(name string) error {
	if err := d.checkUnmounted(name); err != nil {
		return err
	}
	if d.stat(name).IsDir() && !d.isEmptyFolder(name) {
		return errInTheWay
	}
	if err := d.openFolder(path.Dir(name)); err != nil {
		return err
	}
	if written, _ := d.left.Stat(name); written.IsDir() {
		maps.DeleteFunc(d.modes, func(dir string, _ uint32) bool { return hostpath.Within(dir, name) })
	}
	return record.RemoveAll(d.left.Path(name))
}

// remove removes a file or an empty folder, if it is there.
func (d *draft) remove(name string) error {
	if !d.stat(name).Exists() {
		return nil
	}
	if err := d.clear(name); err != nil || !d.stat(name).Exists() {
		return err
	}
	return d.left.At("remove", name, func(dir int, base string) error { return unix.Mknodat(dir, base, unix.S_IFCHR, 0) })
}

// write puts a file or a symlink at a name.
func (d *draft) write(name string, blob patch.Blob, permissions uint32) error {
	if err := d.clear(name); err != nil {
		return err
	}
	if blob.Mode == patch.Symlink {
		return d.left.Symlink(string(blob.Content), name)
	}
	file, err := d.left.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(blob.Content)
	return errors.Join(err, unix.Fchmod(int(file.Fd()), permissions), file.Close())
}

// carry puts a file or a symlink there as the earlier task left it.
func (d *draft) carry(name string, info tree.Info) error {
	if err := d.clear(name); err != nil {
		return err
	}
	return d.carrier.carryFile(name, info)
}

// close gives the folders their permissions, the deepest first.
func (d *draft) close() (err error) {
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(d.modes))) {
		err = errors.Join(err, unix.Chmod(d.left.Path(dir), d.modes[dir]))
	}
	return err
}
