// Package apart runs work on a thread that has its own table of descriptors.
//
// The supervisor looks up names in the box, and so can ask a FUSE file system that it serves itself. Once a request has been read,
// not even SIGKILL ends the wait for its answer: only the closing of the device does. But a thread that waits keeps its table of
// descriptors open. So the thread that asks and the device must be in different tables, or a killed supervisor and its box could stay for good.
package apart

import (
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// Run is Start, and returns when work has.
func Run(work func(), fds ...int) error {
	done := make(chan struct{})
	err := Start(func() {
		defer close(done)
		work()
	}, fds...)
	if err == nil {
		<-done
	}
	return err
}

// Start runs work on a thread that has its own copies of fds, and ends with it. work must use no other descriptors,
// but for those that it opens, which /proc/thread-self shows and no other goroutine can use.
func Start(work func(), fds ...int) error {
	kept, err := runtimeDescriptors.get()
	if err != nil {
		return err
	}
	started := make(chan error)
	go onDisposableThread(func() {
		err := keepOnly(append(kept, fds...))
		started <- err
		if err == nil {
			work()
		}
	})
	return <-started
}

// onDisposableThread never uses the main thread, which cannot end, and whose descriptors /proc/self shows.
func onDisposableThread(work func()) {
	runtime.LockOSThread()
	if unix.Gettid() != unix.Getpid() {
		work()
		return
	}
	defer runtime.UnlockOSThread()
	isLocked := make(chan struct{})
	go onDisposableThread(func() {
		close(isLocked)
		work()
	})
	<-isLocked
}

// runtimeDescriptors never change, and a search for them reads the link of every open connection.
var runtimeDescriptors descriptorCache

// descriptorCache does not remember a failure, since a shortage of descriptors passes.
type descriptorCache struct {
	mu  sync.Mutex
	fds []int
}

func (c *descriptorCache) get() ([]int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fds == nil {
		fds, err := findRuntimeDescriptors()
		if err != nil {
			return nil, err
		}
		c.fds = fds
	}
	return slices.Clone(c.fds), nil
}

// findRuntimeDescriptors returns those that Go may use on any thread: standard error, and the ones of its poller.
func findRuntimeDescriptors() ([]int, error) {
	const table = "/proc/self/fd/"
	entries, err := os.ReadDir(table) // an open starts the poller, if nothing has yet
	kept := []int{unix.Stderr}
	for _, entry := range entries {
		target, _ := os.Readlink(table + entry.Name()) // it may have been closed since
		if target == "anon_inode:[eventpoll]" || target == "anon_inode:[eventfd]" {
			fd, _ := strconv.Atoi(entry.Name())
			kept = append(kept, fd)
		}
	}
	return kept, err
}

// keepOnly gives the calling thread a table of its own, with just these descriptors.
func keepOnly(kept []int) error {
	var first uint
	for _, fd := range append(slices.Sorted(slices.Values(kept)), math.MaxInt32) {
		if first < uint(fd) {
			if err := unix.CloseRange(first, uint(fd)-1, unix.CLOSE_RANGE_UNSHARE); err != nil {
				return os.NewSyscallError("close_range", err)
			}
		}
		first = uint(fd) + 1
	}
	return nil
}

// Thread runs functions, one at a time, on a thread of Start. Closing it ends the thread.
type Thread chan func()

// NewThread starts a Thread that has its own copy of fd.
func NewThread(fd int) (Thread, error) {
	thread := make(Thread)
	return thread, Start(func() {
		for work := range thread {
			work()
		}
	}, fd)
}

// Ask returns what question does on the thread.
func (t Thread) Ask(question func() bool) bool {
	answer := make(chan bool)
	t <- func() { answer <- question() }
	return <-answer
}
