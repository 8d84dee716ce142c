package guest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
)

// DefaultDiskSize is the most that a root task can add to its system. Only what it writes takes room.
const DefaultDiskSize = 32 << 30

// NewDisk returns an empty ext4 file system in a sparse file of dir. The file has no name, so it
// is gone with its last descriptor. Nothing on the host may read it once a guest has had it.
func NewDisk(dir string, size int64) (*os.File, error) {
	mkfs, err := FindMkfs()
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
