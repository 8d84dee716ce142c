package testnet

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Every user can open /dev/fuse on a desktop, and only root on many servers. The
// tests have a node of each kind, and mount it over the machine's, which stays as it is.
const (
	fuseDevice     = "/dev/fuse"
	openFUSENode   = "/dev/shm/.fuse-open"
	closedFUSENode = "/dev/shm/.fuse-closed"
	fuseMajor      = 10
	fuseMinor      = 229
)

// WithoutFUSE keeps the commands that start on the host from now on from opening /dev/fuse.
func (n *Net) WithoutFUSE() { n.Host.fuseClosed = true }

// WithFUSE undoes that, for the commands that start from now on.
func (n *Net) WithFUSE() { n.Host.fuseClosed = false }

// openFUSE lets every user in the tests' mount namespace open /dev/fuse.
func openFUSE() error {
	if err := errors.Join(makeFUSENode(openFUSENode, 0o666), makeFUSENode(closedFUSENode, 0o600)); err != nil {
		return err
	}
	return mountFUSENode(openFUSENode)
}

// closeFUSEForThread gives the calling thread, and the processes that it starts,
// a mount namespace in which only root can open /dev/fuse.
func closeFUSEForThread() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return mountFUSENode(closedFUSENode)
}

func makeFUSENode(path string, mode os.FileMode) error {
	if err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(fuseMajor, fuseMinor))); err != nil {
		return os.NewSyscallError("mknod "+path, err)
	}
	return os.Chmod(path, mode)
}

func mountFUSENode(node string) error {
	return os.NewSyscallError("cover "+fuseDevice, unix.Mount(node, fuseDevice, "", unix.MS_BIND, ""))
}
