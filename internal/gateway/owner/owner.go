// Package owner finds the process behind a socket, for the record.
package owner

import (
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

// A task can make lookups slow and frequent at will, so they get a share of
// the time. Past it the process is simply unknown.
const (
	timeShare  = 4 // a quarter
	maxSavings = 2 * time.Second
	maxScan    = 100 * time.Millisecond
)

// Finder looks sockets up in one network namespace and one PID namespace.
type Finder struct {
	diag *os.File
	proc *os.File

	mu       sync.Mutex
	savings  time.Duration
	lastUse  time.Time
	sequence uint32
	lastPID  int // tried first: refusals come in bursts
}

// New returns a Finder over a NETLINK_SOCK_DIAG socket and an open /proc
// folder, both of the task's namespaces. They stay the caller's to close.
func New(diag, proc *os.File) *Finder {
	return &Finder{diag: diag, proc: proc, savings: maxSavings, lastUse: time.Now()}
}

// Find is an event.ProcessFinder.
func (f *Finder) Find(flow event.Flow) event.Process {
	f.mu.Lock()
	defer f.mu.Unlock()
	start := time.Now()
	f.savings = min(maxSavings, f.savings+start.Sub(f.lastUse)/timeShare)
	f.lastUse = start
	if f.savings <= 0 {
		return event.Process{}
	}
	defer func() { f.savings -= time.Since(start) }()

	inode := f.inode(flow)
	if inode == 0 {
		return event.Process{}
	}
	link, deadline := "socket:["+strconv.FormatUint(inode, 10)+"]", start.Add(maxScan)
	if f.lastPID == 0 || !f.holds(f.lastPID, link, deadline) {
		pids := f.list(".")
		i := slices.IndexFunc(pids, func(pid int) bool { return f.holds(pid, link, deadline) })
		if i < 0 {
			return event.Process{}
		}
		f.lastPID = pids[i]
	}
	return event.Process{PID: f.lastPID, Exe: f.readLink(strconv.Itoa(f.lastPID) + "/exe")}
}

func (f *Finder) holds(pid int, link string, deadline time.Time) bool {
	if time.Now().After(deadline) {
		return false
	}
	dir := strconv.Itoa(pid) + "/fd/"
	for _, fd := range f.list(dir) {
		if f.readLink(dir+strconv.Itoa(fd)) == link {
			return true
		}
		if time.Now().After(deadline) {
			break
		}
	}
	return false
}

// list returns a folder's numeric names, highest first: the newest is the likeliest.
func (f *Finder) list(path string) []int {
	dir := f.open(path)
	if dir == nil {
		return nil
	}
	defer dir.Close()
	const maxNames = 1 << 16
	names, _ := dir.Readdirnames(maxNames) // the process may have ended
	var numbers []int
	for _, name := range slices.Backward(names) {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func (f *Finder) open(path string) *os.File {
	fd, err := unix.Openat(int(f.proc.Fd()), path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), path)
}

func (f *Finder) readLink(path string) string {
	var buffer [512]byte
	n, _ := unix.Readlinkat(int(f.proc.Fd()), path, buffer[:])
	return string(buffer[:max(n, 0)])
}
