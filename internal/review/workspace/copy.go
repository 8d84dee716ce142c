package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// copier copies one root.
type copier struct {
	Spec
	from, to  *tree.Tree
	originals *originals
	entries   []entry
}

// makeCopy copies the nth root, with modes and times, so that build tools see nothing as new.
func (s scratch) makeCopy(ctx context.Context, n int, root string, spec Spec) (err error) {
	if err := os.MkdirAll(s.files(n), 0o700); err != nil {
		return err
	}
	c := &copier{Spec: spec}
	if c.from, err = tree.Open(root); err != nil {
		return err
	}
	defer c.from.Close()
	if c.to, err = tree.Open(s.files(n)); err != nil {
		return err
	}
	defer c.to.Close()
	if c.originals, err = s.openOriginals(maxKeptCopying); err != nil {
		return err
	}
	defer c.originals.Close()
	isWorkspace := n == 0
	if err := c.copy(ctx, ".", isWorkspace); err != nil || !isWorkspace {
		return err
	}
	return errors.Join(writeJSON(s.path(copiedFile), c.entries), s.awaitTick())
}

// copy notes the files that are compared later, which those of a git folder are not.
func (c *copier) copy(ctx context.Context, name string, compared bool) (err error) {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	e := entry{Path: wire.Text(name)}
	if e.Before, err = c.from.Stat(name); err != nil {
		return skipDenied(err)
	}
	hidden := slices.Contains(c.Hidden, c.from.Path(name))
	switch {
	case e.Before.IsDir():
		return c.copyFolder(ctx, name, e.Before, hidden, compared && filepath.Base(name) != ".git")
	case hidden && !e.Before.IsLink(): // the box needs something to mount on
		return os.WriteFile(c.to.Path(name), nil, 0o600)
	case !e.Before.HasContent():
		return nil
	}
	content, err := c.copyFile(name, e.Before)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // removed since it was listed
	} else if err != nil {
		return skipDenied(err)
	}
	c.Progress(uint64(e.Before.Size))
	if err := c.copyTimes(name); err != nil || !compared {
		return err
	}
	e.Copy, err = c.to.Stat(name)
	err = errors.Join(err, c.originals.keep(&e, content))
	c.entries = append(c.entries, e)
	return err
}

// skipDenied passes over what the user cannot read, as the task could not have either.
func skipDenied(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

func (c *copier) copyFolder(ctx context.Context, name string, info tree.Info, hidden, compared bool) (err error) {
	if name != "." {
		err = c.to.Mkdir(name, 0o700)
	}
	if err != nil || hidden {
		return err
	}
	if compared {
		c.entries = append(c.entries, entry{Path: wire.Text(name), Before: info})
	}
	names, err := c.from.List(name)
	if skipDenied(err) != nil {
		return err
	}
	for _, child := range names {
		if err := c.copy(ctx, child, compared); err != nil {
			return err
		}
	}
	return errors.Join(c.copyTimes(name), unix.Chmod(c.to.Path(name), info.Mode&0o777))
}

// copyFile returns the content too, if it is small.
func (c *copier) copyFile(name string, info tree.Info) (content []byte, err error) {
	if info.IsLink() {
		if content, err = c.from.Read(name, maxKeptFile); err != nil {
			return nil, err
		}
		return content, c.to.Symlink(string(content), name)
	}
	source, err := c.from.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	target, err := c.to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if info.Size > maxKeptFile {
		_, err = io.Copy(target, source) // which shares the blocks, where the file system can
	} else if content, err = io.ReadAll(source); err == nil {
		_, err = target.Write(content)
	}
	return content, errors.Join(err, target.Chmod(fs.FileMode(info.Mode).Perm()), target.Close())
}

func (c *copier) copyTimes(name string) error {
	var stat unix.Stat_t
	if unix.Lstat(c.from.Path(name), &stat) != nil {
		return nil //nolint:nilerr // it is gone, and so are its times
	}
	return c.to.At("set the times of", name, func(dir int, base string) error {
		return unix.UtimesNanoAt(dir, base, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// awaitTick waits until the file system's coarse clock has moved on, so that
// whatever the task writes gets another ctime than its copy had.
func (s scratch) awaitTick() error {
	var first unix.Stat_t
	if err := unix.Stat(string(s), &first); err != nil {
		return err
	}
	return s.awaitTickAfter(first.Ctim.Nano())
}

// awaitTickAfter waits until the file system's clock has passed a time.
func (s scratch) awaitTickAfter(nanoseconds int64) error {
	var now unix.Stat_t
	for now.Ctim.Nano() <= nanoseconds {
		// Setting the mode that the folder has already changes only its ctime.
		if err := os.Chmod(string(s), 0o700); err != nil {
			return err
		}
		if err := unix.Stat(string(s), &now); err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}
