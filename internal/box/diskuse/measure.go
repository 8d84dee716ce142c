// Package diskuse measures how much of a disk some folders take while a task writes to them.
// An ordinary user cannot set a quota, so this is how the scratch cap is kept.
package diskuse

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/reexec"
)

// Role is the part that the binary plays in Main.
const Role reexec.Role = "postern-measure"

const (
	blockSize = 512
	// leastSize is what a name counts for even if it has no content, since it takes an inode.
	leastSize = 1024
)

// measure returns the bytes that the folders take. It starts a process that is
// root in a user namespace, to which the task cannot close a folder with chmod.
func measure(ctx context.Context, folders []*os.File) (int64, error) {
	cmd := reexec.Command(ctx, Role.Arg(), strconv.Itoa(len(folders)))
	reexec.InNewUserNamespace(cmd, reexec.OwnIDs(), reexec.IDs{})
	cmd.SysProcAttr.Setsid = true // the terminal's signals are the task's
	cmd.ExtraFiles = folders
	var output bytes.Buffer
	cmd.Stdout = &output
	if err := reexec.Run(cmd); err != nil {
		return 0, err
	}
	return strconv.ParseInt(output.String(), 10, 64)
}

// Main prints the size of the folders that it inherits. Its argument is their number.
func Main(args []string) error {
	if len(args) != 1 {
		return reexec.ErrStartedByHand
	}
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return reexec.ErrStartedByHand
	}
	const firstInherited = 3
	sum := newTally()
	for i := range count {
		if err := sum.addFolder(firstInherited+i, "."); err != nil {
			return err
		}
	}
	_, err = fmt.Print(sum.bytes)
	return err
}

type fileID struct {
	device, inode uint64
}

// tally adds up files, and counts one that has several names or descriptors once.
type tally struct {
	bytes int64
	seen  map[fileID]bool
}

func newTally() *tally { return &tally{seen: make(map[fileID]bool)} }

// addFolder follows no link, and works from descriptors, so the length of a path does not matter.
func (t *tally) addFolder(parent int, name string) error {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return unlessGone(err)
	}
	folder := os.NewFile(uintptr(fd), "a folder")
	defer folder.Close()
	for {
		const batch = 1024
		names, err := folder.Readdirnames(batch)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return unlessGone(err)
		}
		for _, name := range names {
			if err := t.addEntry(fd, name); err != nil {
				return err
			}
		}
	}
}

func (t *tally) addEntry(parent int, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return unlessGone(err)
	}
	t.add(&stat)
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return t.addFolder(parent, name)
	}
	return nil
}

func (t *tally) add(stat *unix.Stat_t) {
	if stat.Nlink != 1 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		id := fileID{device: stat.Dev, inode: stat.Ino}
		if t.seen[id] {
			return
		}
		t.seen[id] = true
	}
	t.bytes += max(stat.Blocks*blockSize, leastSize)
}

// unlessGone drops the errors of an entry that the task has just removed or replaced.
func unlessGone(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}
