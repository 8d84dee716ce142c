package hostpath

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// RemoveMountPoint removes a file or an empty folder, with whatever is mounted there. It need not exist.
// The kernel detaches a mount in every namespace once its mount point is removed, so this also ends one that another namespace made.
func RemoveMountPoint(path string) error {
	// This fails if nothing is mounted. If it fails otherwise, so does the removal.
	unmountErr := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(unmountErr, err)
	}
	return nil
}
