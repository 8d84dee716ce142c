// Package target opens the main process of a running container, and judges
// whether the container could undo what Postern does to its network.
package target

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/internal/sys/cure"
)

// ErrGone says that the process has ended.
var ErrGone = errors.New("it is not running")

// Process is a handle that never comes to mean another process with the same number.
type Process struct {
	PID     int
	Started time.Time
	// Handle is a pidfd, and Network the network namespace.
	Handle, Network *os.File
}

func open(pid int) (*Process, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, ErrGone
	}
	if err != nil {
		return nil, fmt.Errorf("open process %d: %w", pid, err)
	}
	p := &Process{PID: pid, Handle: os.NewFile(uintptr(fd), "pidfd")}
	p.Network, err = os.Open(p.path("ns/net"))
	switch {
	case Ended(p.Handle) || errors.Is(err, fs.ErrNotExist):
		err = ErrGone
	case errors.Is(err, fs.ErrPermission):
		err = cure.With(fmt.Errorf("process %d belongs to another user, so Postern cannot enter its network", pid),
			"Run Postern as root, or use `postern sidecar`")
	}
	p.Started = p.startTime()
	return p.unless(err)
}

// unless returns p if err is nil, and closes it otherwise. Whatever is wrong
// with a process that is ending, the error is ErrGone.
func (p *Process) unless(err error) (*Process, error) {
	if err == nil {
		return p, nil
	}
	if _, statErr := os.Stat(p.path("root")); Ended(p.Handle) || errors.Is(statErr, fs.ErrNotExist) {
		err = ErrGone
	}
	p.Close()
	return nil, err
}

// Ended reports whether the process of a pidfd has ended.
func Ended(handle *os.File) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(handle.Fd()), Events: unix.POLLIN}}, 0)
	return n > 0
}

// Close closes the handles.
func (p *Process) Close() {
	p.Handle.Close()
	p.Network.Close()
}

func (p *Process) path(name string) string { return "/proc/" + strconv.Itoa(p.PID) + "/" + name }

// status returns one field of /proc/PID/status, or "".
func (p *Process) status(field string) string {
	data, _ := os.ReadFile(p.path("status"))
	_, rest, _ := strings.Cut(string(data), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func (p *Process) startTime() time.Time {
	const startField, tick = 19, 10 * time.Millisecond // counted after the name; USER_HZ is 100
	data, _ := os.ReadFile(p.path("stat"))
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	var uptime unix.Timespec
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return time.Now() // it has ended
	}
	ticks, _ := strconv.ParseInt(fields[startField], 10, 64)
	return time.Now().Add(time.Duration(ticks)*tick - time.Duration(uptime.Nano()))
}

// Proc opens the container's own /proc, or returns nil if it has none.
func (p *Process) Proc() *os.File {
	dir, err := os.OpenFile(p.path("root/proc"), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	var info unix.Statfs_t
	if unix.Fstatfs(int(dir.Fd()), &info) != nil || info.Type != unix.PROC_SUPER_MAGIC {
		dir.Close()
		return nil
	}
	return dir
}

// SearchDomains returns the search list of the container's resolv.conf. The
// container may have put anything there, so only a plain file of its own is opened.
func (p *Process) SearchDomains() []string {
	root, err := os.OpenFile(p.path("root"), unix.O_PATH, 0)
	if err != nil {
		return nil
	}
	defer root.Close()
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(int(root.Fd()), "etc/resolv.conf", &how)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	path := "/proc/self/fd/" + strconv.Itoa(fd)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	return dnsguard.SearchDomains(file)
}

// checkIdentity makes sure that the process is the one that an engine means.
// An engine in a virtual machine reports numbers of that machine's processes.
// sandbox is where the engine mounted the container's network namespace.
func (p *Process) checkIdentity(id, sandbox string) error {
	groups, _ := os.ReadFile(p.path("cgroup"))
	mounts, _ := os.ReadFile(p.path("mountinfo"))
	if !bytes.Contains(groups, []byte(id)) && !bytes.Contains(mounts, []byte(id)) {
		return cure.With(fmt.Errorf("process %d is not this container's, so the engine runs in another machine or PID namespace", p.PID),
			"Run Postern beside the engine, or use `postern sidecar`")
	}
	// A rootless engine's mounts show only through its own processes.
	path := "/proc/" + p.status("PPid") + "/root" + strings.TrimPrefix(sandbox, "/var")
	var info unix.Statfs_t
	if unix.Statfs(path, &info) == nil && info.Type == unix.NSFS_MAGIC && !isSame(path, p.path("ns/net")) {
		return cure.With(errors.New("its main process has left the container's network namespace"),
			"Use `postern sidecar`")
	}
	return nil
}

func isSame(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
