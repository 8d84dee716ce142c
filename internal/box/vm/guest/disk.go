package guest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/cure"
)

// DefaultDiskSize is the most that a root task can add to its system. Only what it writes takes room.
const DefaultDiskSize = 32 << 30

// NewDisk returns an empty ext4 file system of at most size bytes, in a sparse file of dir. The file has no name, so it
// is gone with its last descriptor. Nothing on the host may read it once a guest has had it.
func NewDisk(dir string, size int64) (*os.File, error) {
	mkfs, err := FindMkfs()
	if err != nil {
		return nil, err
	}
	size, err = fitDisk(dir, size)
	if err != nil {
		return nil, err
	}
	disk, err := os.CreateTemp(dir, "disk-")
	if err != nil {
		return nil, err
	}
	err = errors.Join(os.Remove(disk.Name()), disk.Truncate(size))
	if err == nil {
		err = format(mkfs, disk)
	}
	if err != nil {
		disk.Close()
		return nil, fmt.Errorf("make the guest's disk: %w", err)
	}
	return disk, nil
}

// fitDisk keeps a disk within the room that dir has. A write that the host could not store would be lost in the guest's cache.
func fitDisk(dir string, size int64) (int64, error) {
	const leastSize = 16 << 20
	if size < leastSize {
		return 0, cure.With(errors.New("--scratch leaves no room for the system of --vm-root"), "Give --scratch 16M or more")
	}
	var host unix.Statfs_t
	if err := unix.Statfs(dir, &host); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	// The run's record is on the same disk, and must not be crowded out.
	room := int64(host.Bavail) * host.Bsize / 10 * 9
	if room < leastSize {
		return 0, cure.With(fmt.Errorf("%s has no room for the system of --vm-root", dir), "Make room there, or set XDG_STATE_HOME to another disk")
	}
	const block = 4096
	return min(size, room) / block * block, nil
}

// FindMkfs looks only in the system's folders, which no task can write to.
func FindMkfs() (string, error) {
	for _, dir := range []string{"/usr/sbin", "/sbin", "/usr/bin", "/run/current-system/sw/bin"} {
		if path, err := exec.LookPath(dir + "/mkfs.ext4"); err == nil {
			return path, nil
		}
	}
	return "", cure.With(errors.New("--vm-root needs mkfs.ext4"), "Install the package e2fsprogs")
}

// format leaves out what would only help the file system to outlast the run.
func format(mkfs string, disk *os.File) error {
	cmd := exec.Command(mkfs, "-q", "-F", "-m", "0", "-O", "^has_journal,^resize_inode,sparse_super2",
		"-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0", "/proc/self/fd/3")
	cmd.Env = []string{}
	cmd.ExtraFiles = []*os.File{disk}
	if complaint, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", mkfs, err, strings.TrimSpace(string(complaint)))
	}
	return nil
}
