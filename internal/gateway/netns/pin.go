package netns

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/hostpath"
)

// A pin is a file on which a namespace is mounted. The namespace then needs no process to keep it alive.

// Pin mounts the namespace on a new file.
func (ns *Namespace) Pin(path string) error {
	if err := os.WriteFile(path, nil, 0o400); err != nil {
		return err
	}
	source := "/proc/self/fd/" + strconv.Itoa(int(ns.file.Fd()))
	if err := unix.Mount(source, path, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("pin a network namespace at %s: %w", path, err)
	}
	return nil
}

// OpenPinned opens the namespace at a path. The error wraps fs.ErrNotExist if there is none, even if there is a file.
func OpenPinned(path string) (*Namespace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	kind, err := unix.IoctlRetInt(int(file.Fd()), unix.NS_GET_NSTYPE)
	if err != nil || kind != unix.CLONE_NEWNET {
		file.Close()
		return nil, fmt.Errorf("the network namespace at %s: %w", path, fs.ErrNotExist)
	}
	return Open(file)
}

// Unpin undoes as much of Pin as was done.
func Unpin(path string) error {
	if err := hostpath.RemoveMountPoint(path); err != nil {
		return fmt.Errorf("unpin the network namespace at %s: %w", path, err)
	}
	return nil
}

// PrepareForPod sets up a new namespace that is to get a pod's links. The pod's gateway has
// no capability, and must be able to listen on any port there, and to reach the pod itself.
func (ns *Namespace) PrepareForPod() error {
	if err := ns.links.LinkSetUp(loopbackLink()); err != nil {
		return fmt.Errorf("bring up lo: %w", err)
	}
	return ns.Do(func() error {
		return os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	})
}
