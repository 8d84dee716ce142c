package workspace

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/tree"
)

// carrier copies files that a task left, for the task that goes on with them. It keeps their times, so that build
// tools see nothing as new. It keeps holes and hard links, so that the copy takes no more space than the task did.
type carrier struct {
	copier
	// firstNames has the name under which each file was copied, by its inode.
	firstNames map[uint64]string
}

func newCarrier(from, to *tree.Tree) *carrier {
	return &carrier{copier: copier{from: from, to: to}, firstNames: make(map[uint64]string)}
}

// carryFolder fills an empty folder.
func (c *carrier) carryFolder(ctx context.Context, dir string) error {
	makeReadable(c.from.Path(dir))
	names, err := c.from.List(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := c.carryName(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// carryName passes over sockets and FIFOs, which hold nothing.
func (c *carrier) carryName(ctx context.Context, name string) error {
	info, err := c.from.Stat(name)
	if err := errors.Join(err, context.Cause(ctx)); err != nil {
		return err
	}
	if info.HasContent() {
		return c.carryFile(name, info)
	}
	if !info.IsDir() {
		return nil
	}
	if err := c.to.Mkdir(name, 0o700); err != nil {
		return err
	}
	if err := c.carryFolder(ctx, name); err != nil {
		return err
	}
	return errors.Join(c.copyTimes(name), unix.Chmod(c.to.Path(name), info.Mode&0o7777))
}

// carryFile copies a file or a symlink to a name that is free.
func (c *carrier) carryFile(name string, info tree.Info) error {
	if first, isCopied := c.firstNames[info.Inode]; isCopied {
		return c.to.Link(first, name)
	}
	c.firstNames[info.Inode] = name
	if info.IsLink() {
		_, err := c.copyFile(name, info)
		return errors.Join(err, c.copyTimes(name))
	}
	makeReadable(c.from.Path(name))
	source, err := c.from.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := c.to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = copySparse(target, source, info.Size)
	return errors.Join(err, unix.Fchmod(int(target.Fd()), info.Mode&0o7777), target.Close(), c.copyTimes(name))
}

// copySparse keeps a file's holes, since a task can make a huge file that takes no space.
func copySparse(target, source *os.File, size int64) error {
	for end := int64(0); end < size; {
		start, err := source.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return err
		}
		if end, err = source.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		_, sourceErr := source.Seek(start, io.SeekStart)
		_, targetErr := target.Seek(start, io.SeekStart)
		if err := errors.Join(sourceErr, targetErr); err != nil {
			return err
		}
		if _, err := io.CopyN(target, source, end-start); err != nil {
			return err
		}
	}
	return target.Truncate(size)
}
