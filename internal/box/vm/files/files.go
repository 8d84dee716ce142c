// Package files serves a box's whole view of the machine to a guest, over virtio-fs.
//
// The server is an ordinary process of that box, with no capabilities. It decides
// nothing about access: what is read-only, hidden or guarded is so by the box's own
// mounts. So a guest that takes the server over has gained only what a task in a box has.
package files

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/hanwen/go-fuse/v2/virtiofs"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
)

// Role is the part that the binary plays in Main.
const Role reexec.Role = "postern-files"

// Args returns the arguments of the server for a guest with this many bytes of memory.
func Args(memory uint64, forRoot bool) []string {
	return []string{Role.Arg(), strconv.FormatUint(memory, 10), strconv.FormatBool(forRoot)}
}

func parseArgs(args []string) (memory uint64, forRoot bool, err error) {
	if len(args) != 2 {
		return 0, false, reexec.ErrStartedByHand
	}
	memory, err = strconv.ParseUint(args[0], 10, 64)
	return memory, args[1] == "true", err
}

// address is in the box's network namespace, where the guest cannot name it.
const address = "@postern-files"

// Ready is the server's one message, on its standard input. It comes with the socket for the VMM.
type Ready struct{}

// Main serves until the VMM's connection ends, which is always a failure: Postern kills both at a run's end.
func Main(args []string) error {
	memory, forRoot, err := parseArgs(args)
	if err != nil {
		return err
	}
	supervisor, err := wire.Inherit(unix.Stdin)
	if err != nil {
		return err
	}
	if err := prepareProcess(); err != nil {
		return err
	}
	log.SetOutput(io.Discard) // The library logs every message of the VMM's.
	go virtiofs.ServeFS(address, newFileSystem("/", forRoot), mountOptions())
	socket, err := connect()
	if err != nil {
		return err
	}
	if err := wire.New[Ready, Ready](supervisor).Send(Ready{}, socket); err != nil {
		return err
	}
	return watch(socket, memory)
}

func mountOptions() *fuse.MountOptions {
	return &fuse.MountOptions{MaxWrite: 1 << 20, MaxBackground: 64, ExtraCapabilities: fuse.CAP_READDIRPLUS_AUTO}
}

func prepareProcess() error {
	unix.Umask(0) // The guest has applied the task's own.
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max // All the guest's processes share it.
	return unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)
}

func newFileSystem(path string, forRoot bool) fuse.RawFileSystem {
	return appending{fs.NewNodeFS(newShare(path, forRoot).newNode(place{}), &fs.Options{
		NullPermissions:   true,
		FirstAutomaticIno: firstFolderNumber,
		NegativeTimeout:   new(fileTimeout),
	})}
}

// connect returns a connection to the library's server, which takes an address and no socket.
func connect() (int, error) {
	const patience = 10 * time.Second
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
		if err == nil {
			return detach(conn)
		}
		if time.Since(start) > patience {
			return 0, fmt.Errorf("connect to the file server: %w", err)
		}
	}
}

func detach(conn *net.UnixConn) (int, error) {
	defer conn.Close()
	file, err := conn.File()
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return unix.Dup(int(file.Fd()))
}

// watch returns when the library hangs up, or holds too much memory. It bounds neither the
// guest's chains of buffers nor the nodes that the guest keeps. An honest guest's own
// kernel needs more for each node than the server does, so the guest's memory is the limit.
func watch(socket int, memory uint64) error {
	const intervalMilliseconds = 100
	debug.SetMemoryLimit(int64(memory / 4 * 3)) // so that garbage does not count
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLRDHUP}}, intervalMilliseconds)
		if ready > 0 {
			return errors.New("it could not follow the messages from QEMU")
		}
		metrics.Read(heap)
		if heap[0].Value.Uint64() > memory {
			return errors.New("the guest made it use more memory than the guest has itself")
		}
	}
}
