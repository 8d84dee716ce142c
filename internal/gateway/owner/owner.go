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

// A task can make lookups slow and frequent at will, so they have a budget of
// time. Once that is spent, the process is simply unknown.
const (
	// The budget grows by one part in budgetShare of the time that passes.
	budgetShare = 4
	maxBudget   = 2 * time.Second
	// maxScan bounds one lookup's search through /proc.
	maxScan = 100 * time.Millisecond
	// maxNames bounds the processes, and the descriptors of each, that it lists.
	maxNames = 1 << 16
)

// Finder looks sockets up in one network namespace and one PID namespace.
type Finder struct {
	diag *os.File
	proc *os.File

	mu         sync.Mutex
	budget     time.Duration
	lastRefill time.Time
	// sequence numbers the requests on diag.
	sequence uint32
	// lastPID is tried first, since refusals come in bursts.
	lastPID int
}

// New returns a Finder over a non-blocking NETLINK_SOCK_DIAG socket and an open /proc
// folder, both of the task's namespaces. They stay the caller's to close.
func New(diag, proc *os.File) *Finder {
	return &Finder{diag: diag, proc: proc, budget: maxBudget, lastRefill: time.Now()}
}

// Find is an event.ProcessFinder.
func (f *Finder) Find(flow event.Flow) event.Process { return f.findAbove(0, flow) }

// FindIfIdle is one for flows that matter less. It leaves most of the budget to Find.
func (f *Finder) FindIfIdle(flow event.Flow) event.Process { return f.findAbove(maxBudget*3/4, flow) }

// findAbove looks only while the budget is more than a reserve.
func (f *Finder) findAbove(reserve time.Duration, flow event.Flow) event.Process {
	f.mu.Lock()
	defer f.mu.Unlock()
	start := time.Now()
	earned := start.Sub(f.lastRefill) / budgetShare
	f.budget = min(maxBudget, f.budget+earned)
	f.lastRefill = start
	if f.budget <= reserve {
		return event.Process{}
	}
	process := f.find(flow, start.Add(maxScan))
	f.budget -= time.Since(start)
	return process
}

func (f *Finder) find(flow event.Flow, deadline time.Time) event.Process {
	inode := f.inode(flow)
	if inode == 0 {
		return event.Process{}
	}
	link := "socket:[" + strconv.FormatUint(inode, 10) + "]"
	if f.lastPID != 0 && f.holds(f.lastPID, link, deadline) {
		return f.describe(f.lastPID)
	}
	for _, pid := range f.list(".") {
		if f.holds(pid, link, deadline) {
			f.lastPID = pid
			return f.describe(pid)
		}
	}
	return event.Process{}
}

func (f *Finder) describe(pid int) event.Process {
	return event.Process{PID: pid, Exe: f.readLink(strconv.Itoa(pid) + "/exe")}
}

// holds reports whether one of a process's descriptors is this link. Past the deadline, it says no.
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

// list returns a folder's numeric names, last first. /proc sorts them, and the
// newest process or descriptor is the likeliest.
func (f *Finder) list(path string) []int {
	dir := f.open(path)
	if dir == nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxNames) // The process may have ended.
	var numbers []int
	for _, name := range slices.Backward(names) {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// open returns nil if it fails.
func (f *Finder) open(path string) *os.File {
	fd, err := unix.Openat(int(f.proc.Fd()), path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), path)
}

// readLink cuts a long target short, and returns "" if it fails.
func (f *Finder) readLink(path string) string {
	var buffer [512]byte
	n, _ := unix.Readlinkat(int(f.proc.Fd()), path, buffer[:])
	return string(buffer[:max(n, 0)])
}
