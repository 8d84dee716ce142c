// Package cgroup caps a task's memory, processes and processor time with cgroup v2.
//
//	BASE/postern-RANDOM/task
//
// A box's init starts each process in task, and stays outside with the rest of Postern. Both cgroups
// have the caps. Runtimes size their heaps by those of task. The ones above hold even if the task
// changes those, as it could through a cgroup namespace of its own.
package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	groupPrefix = "postern-task-"
	leafName    = "task"
	// cpuPeriod is the time in which the kernel shares out the processors, in microseconds.
	cpuPeriod = 100_000
)

// Caps are the limits of a Group. Zero is no cap.
type Caps struct {
	Memory    int64 // in bytes
	Processes uint32
	CPUs      float64
}

func (c Caps) controllers() []string {
	var names []string
	if c.Memory > 0 {
		names = append(names, "memory")
	}
	if c.Processes > 0 {
		names = append(names, "pids")
	}
	if c.CPUs > 0 {
		names = append(names, "cpu")
	}
	return names
}

// Group is the cgroup of one run's task.
type Group struct {
	// Folder is where the task's processes are started.
	Folder *os.File
	// Note is for the user, and may be "".
	Note string

	dir string
	// lock keeps other runs from clearing the Group away while it is empty.
	lock *os.File
}

// Make makes a Group. It may move this process to another cgroup, so it must come before
// any child is started that is to start processes in the Group.
func Make(caps Caps) (*Group, error) {
	own, err := ownCgroup()
	if err != nil {
		return nil, err
	}
	limits := limitsOn(own) // now, since systemd removes a cgroup that this process leaves empty
	base, err := findBase(own, caps.controllers())
	if err != nil {
		return nil, err
	}
	g := &Group{dir: filepath.Join(base, groupPrefix+strings.ToLower(rand.Text()[:8])), Note: noteOnLeaving(limits, base)}
	if err := g.create(base, caps); err != nil {
		g.Remove()
		return nil, err
	}
	return g, nil
}

func (g *Group) leaf() string { return filepath.Join(g.dir, leafName) }

func (g *Group) create(base string, caps Caps) (err error) {
	if err := g.claim(base); err != nil {
		return err
	}
	if err := enable(g.dir, caps.controllers()); err != nil {
		return err
	}
	if err := os.Mkdir(g.leaf(), 0o755); err != nil {
		return err
	}
	// Cgroups of the task's own would take the kernel's memory, and hide what the caps have refused.
	if err := write(g.dir, "cgroup.max.depth", "1"); err != nil {
		return err
	}
	if err := errors.Join(impose(g.dir, caps), impose(g.leaf(), caps)); err != nil {
		return err
	}
	g.Folder, err = os.Open(g.leaf())
	if err != nil {
		return err
	}
	return g.tryToEnter()
}

// claim makes and locks the Group's folder. It first removes those that killed runs have left.
func (g *Group) claim(base string) (err error) {
	baseLock, err := lockFolder(base, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer baseLock.Close()
	entries, _ := os.ReadDir(base) // it has just been opened
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), groupPrefix) {
			removeAbandoned(filepath.Join(base, entry.Name()))
		}
	}
	if err := os.Mkdir(g.dir, 0o755); err != nil {
		return err
	}
	g.lock, err = lockFolder(g.dir, unix.LOCK_EX)
	return err
}

func removeAbandoned(dir string) {
	if lock, err := lockFolder(dir, unix.LOCK_EX|unix.LOCK_NB); err == nil {
		(&Group{dir: dir, lock: lock}).Remove()
	}
}

func lockFolder(dir string, how int) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), how); err != nil {
		folder.Close()
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	return folder, nil
}

func impose(dir string, caps Caps) error {
	var failures []error
	if caps.Memory > 0 {
		failures = append(failures, write(dir, "memory.max", strconv.FormatInt(caps.Memory, 10)), forbidSwap(dir))
	}
	if caps.Processes > 0 {
		failures = append(failures, write(dir, "pids.max", fmt.Sprint(caps.Processes)))
	}
	if caps.CPUs > 0 {
		failures = append(failures, write(dir, "cpu.max", fmt.Sprintf("%.0f %d", math.Round(caps.CPUs*cpuPeriod), cpuPeriod)))
	}
	return errors.Join(failures...)
}

// forbidSwap keeps a task from going on past its cap in swap. Without swap, the kernel need not count it.
func forbidSwap(dir string) error {
	err := write(dir, "memory.swap.max", "0")
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil && machine.Totalswap == 0 {
		return nil
	}
	return errNoSwapAccounting()
}

// tryToEnter forks into the Group as init will, and then executes what cannot exist.
func (g *Group) tryToEnter() error {
	attributes := &syscall.ProcAttr{Sys: &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(g.Folder.Fd())}}
	_, err := syscall.ForkExec(os.DevNull+"/nothing", nil, attributes)
	if errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return errCannotEnter(g.leaf(), err)
}

// Remove removes a Group in which no process is left. If that fails, systemd or a later run does it.
func (g *Group) Remove() {
	g.Folder.Close()
	_ = unix.Rmdir(g.leaf())
	_ = unix.Rmdir(g.dir)
	g.lock.Close()
}
