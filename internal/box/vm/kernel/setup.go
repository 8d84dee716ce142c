package kernel

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/flock"
	"github.com/postern/postern/internal/sys/xdg"
)

// storeDir holds the kernel that was set up, laid out as its package has it. The name gives the format's version.
func storeDir(dirs xdg.Dirs) string { return filepath.Join(homeDir(dirs), "kernel-v1") }

func homeDir(dirs xdg.Dirs) string { return filepath.Join(dirs.State, "vm") }

// IsSetUp reports whether Setup has stored a kernel.
func IsSetUp(dirs xdg.Dirs) bool {
	_, err := os.Lstat(storeDir(dirs))
	return err == nil
}

// Setup stores the kernel of some Debian packages, in place of the one that was stored. If there are no packages,
// it downloads the distribution's, and shows that on progress. After a failure the earlier kernel is still there.
func Setup(ctx context.Context, dirs xdg.Dirs, packages []string, progress io.Writer) error {
	if err := checkArchitecture(); err != nil {
		return err
	}
	if err := os.MkdirAll(homeDir(dirs), 0o700); err != nil {
		return err
	}
	unlock, err := flock.Wait(ctx, homeDir(dirs))
	if err != nil {
		return err
	}
	defer unlock()
	work := filepath.Join(homeDir(dirs), "unfinished")
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(work)

	if len(packages) == 0 {
		packages, err = download(ctx, work, progress)
		if err != nil {
			return err
		}
	}
	tree := filepath.Join(work, "tree")
	if err := unpack(ctx, packages, tree); err != nil {
		return err
	}
	if err := prepare(tree); err != nil {
		return err
	}
	return replace(storeDir(dirs), tree)
}

// prepare checks that a tree's kernel can run every kind of guest. It also unpacks
// the modules that a guest loads, which would otherwise be done at each start.
func prepare(tree string) error {
	kernel, err := open(tree, nil)
	if err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), tree, "the package"))
	}
	defer kernel.Close()
	modules, err := kernel.modulesFor(true)
	if err != nil {
		return err
	}
	for _, m := range modules {
		if filepath.Ext(m.path) == ".ko" {
			continue
		}
		unpacked := strings.TrimSuffix(m.path, filepath.Ext(m.path))
		if err := errors.Join(os.WriteFile(unpacked, m.content, 0o644), os.Remove(m.path)); err != nil {
			return err
		}
	}
	return nil
}

// replace leaves what was stored before in the tree's place.
func replace(store, tree string) error {
	if _, err := os.Lstat(store); errors.Is(err, fs.ErrNotExist) {
		return os.Rename(tree, store)
	}
	err := unix.Renameat2(unix.AT_FDCWD, tree, unix.AT_FDCWD, store, unix.RENAME_EXCHANGE)
	if errors.Is(err, unix.EINVAL) { // NFS cannot exchange two names
		return errors.Join(os.Rename(store, tree+".old"), os.Rename(tree, store))
	}
	return os.NewSyscallError("renameat2", err)
}
