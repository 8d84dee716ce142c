package netns

import (
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Namespace is a network namespace other than the process's own. It lasts at
// least until Close.
type Namespace struct {
	file  *os.File
	links *netlink.Handle
}

// Open takes over a file such as /proc/PID/ns/net.
func Open(file *os.File) (*Namespace, error) {
	ns := &Namespace{file: file}
	err := ns.Do(func() (err error) {
		ns.links, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	return ns, nil
}

// Close lets go of the namespace.
func (ns *Namespace) Close() {
	ns.links.Close()
	ns.file.Close()
}

// Create makes an empty namespace.
func Create() (*Namespace, error) {
	var file *os.File
	err := onSpareThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		file, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	if err != nil {
		return nil, err
	}
	return Open(file)
}

// Do calls f on a thread in the namespace. Sockets that f opens belong there for good.
func (ns *Namespace) Do(f func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return f()
	})
}

// onSpareThread never unlocks the thread, so Go retires it: a rootless
// process would not be allowed back into the host's namespace.
func onSpareThread(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- f()
			return
		}
		// Go cannot retire the main thread, which would keep the namespace alive and stand for the process in /proc.
		defer runtime.UnlockOSThread()
		done <- onSpareThread(f)
	}()
	return <-done
}
