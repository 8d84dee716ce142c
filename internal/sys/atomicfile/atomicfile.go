// Package atomicfile writes a file so that a reader sees all of it or none of it.
//
// The content goes to a temporary file, which then takes the file's name. A file
// or link that is there already is never opened, so nothing is written through a
// link that a task has planted. A write that fails removes its temporary file.
//
// The usual library, google/renameio, syncs every file, which would slow the start
// of a run, and it cannot refuse to replace one.
package atomicfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Options say how a file is written. The zero value makes a file that only its
// owner can read, for a path that has one writer at a time.
type Options struct {
	// Public gives the file mode 0644, whatever the umask. Otherwise it gets 0600.
	Public bool
	// Mode, unless it is zero, is the file's mode in place of either.
	Mode fs.FileMode
	// Durable waits until the file and its name would survive a power cut.
	Durable bool
	// Concurrent lets several processes write the path at once, by giving each
	// temporary file a random name. Otherwise the name is fixed, so that the next
	// write clears away what a killed process has left.
	Concurrent bool
	// TempDir is a folder on the same mount for the temporary file. The default is the file's own.
	TempDir string
	// Confirm, unless it is nil, is called just before the file takes its name. An error ends the write.
	Confirm func() error
}

// Write makes or replaces a file.
func Write(path string, content []byte, options Options) error {
	return Stream(path, fillWith(content), options)
}

// Stream is Write for content that fill produces. If fill fails, the file stays as it was.
func Stream(path string, fill func(io.Writer) error, options Options) error {
	return write(host{}, path, fill, os.Rename, options)
}

// WriteIn is Write for a path that must not lead out of root.
func WriteIn(root *os.Root, path string, content []byte, options Options) error {
	return write(root, path, fillWith(content), root.Rename, options)
}

// Create is Write for a new file. If the name is taken, the error is fs.ErrExist.
func Create(path string, content []byte, options Options) error {
	if _, err := os.Lstat(path); err == nil {
		return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	return write(host{}, path, fillWith(content), renameNoReplace, options)
}

// filesystem is an *os.Root, or the whole host.
type filesystem interface {
	OpenFile(path string, flag int, mode fs.FileMode) (*os.File, error)
	RemoveAll(path string) error
}

type renameFunc func(from, to string) error

type host struct{}

func (host) OpenFile(path string, flag int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag, mode)
}

// RemoveAll spares a folder that holds anything, since outside a root it may be the user's.
func (host) RemoveAll(path string) error { return os.Remove(path) }

func write(files filesystem, path string, fill func(io.Writer) error, rename renameFunc, options Options) error {
	temporary := options.temporaryPath(path)
	file, err := createAfresh(files, temporary)
	if err != nil {
		return err
	}
	err = errors.Join(options.complete(file, fill), file.Close())
	if err == nil && options.Confirm != nil {
		err = options.Confirm()
	}
	if err == nil {
		err = rename(temporary, path)
	}
	if err != nil {
		return errors.Join(err, files.RemoveAll(temporary))
	}
	if options.Durable {
		return syncFolder(files, filepath.Dir(path))
	}
	return nil
}

func (o Options) temporaryPath(path string) string {
	name := "." + filepath.Base(path) + ".new"
	if o.Concurrent {
		name += "-" + rand.Text()
	}
	return filepath.Join(cmp.Or(o.TempDir, filepath.Dir(path)), name)
}

// createAfresh removes whatever has the name, rather than open it.
func createAfresh(files filesystem, path string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := files.OpenFile(path, flags, 0o600)
	if !errors.Is(err, fs.ErrExist) {
		return file, err
	}
	if err := files.RemoveAll(path); err != nil {
		return nil, err
	}
	return files.OpenFile(path, flags, 0o600)
}

// complete gives the temporary file its content and its mode.
func (o Options) complete(file *os.File, fill func(io.Writer) error) error {
	if err := fill(file); err != nil {
		return err
	}
	mode := o.Mode
	if mode == 0 && o.Public {
		mode = 0o644
	}
	if mode != 0 {
		if err := file.Chmod(mode); err != nil {
			return err
		}
	}
	if o.Durable {
		return file.Sync()
	}
	return nil
}

func fillWith(content []byte) func(io.Writer) error {
	return func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	}
}

func renameNoReplace(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // NFS and others lack the flag
		return moveByLink(from, to)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

func moveByLink(from, to string) error {
	if err := os.Link(from, to); err != nil {
		return err
	}
	return os.Remove(from)
}

func syncFolder(files filesystem, path string) error {
	folder, err := files.OpenFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// SyncFolder waits until the names in a folder would survive a power cut.
func SyncFolder(path string) error { return syncFolder(host{}, path) }
