package boxinit

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/headroom"
	"github.com/postern/postern/internal/sys/wire"
)

// children are init's: the main process, the leaders, and every orphan of the box.
type children struct {
	score oomScore
	// supervisor is closed when the main process and all others have ended, which ends init.
	supervisor io.Closer
	// prepared is set once init is ready to share the box with a task.
	prepared bool
	// forked wakes reap, which has nothing to wait for while init has no child.
	forked chan struct{}

	// mu is held during a start, so that reap knows the main process, and so that nothing starts after its end.
	mu   sync.Mutex
	main *process
	// last is the main process's report, once it has ended.
	last *Report
	// terminated is set once every process has had SIGTERM.
	terminated bool
}

func newChildren(score oomScore, supervisor io.Closer) *children {
	c := &children{score: score, supervisor: supervisor, forked: make(chan struct{}, 1)}
	go c.reap()
	return c
}

// open takes over the files of an Opening. Why a process does not start is said in its conversation.
func (c *children) open(opening Opening, files []*os.File) error {
	socket, cgroup := files[0], files[1:]
	defer wire.CloseAll(cgroup)
	if err := c.prepare(opening.SpareThreads); err != nil {
		return err
	}
	limited := func(attributes *syscall.SysProcAttr, fork func() error) error {
		if len(cgroup) > 0 {
			attributes.UseCgroupFD = true
			attributes.CgroupFD = int(cgroup[0].Fd())
		}
		lift, err := imposeLimits(c.score, opening.Processes)
		if err != nil {
			return err
		}
		return errors.Join(fork(), lift())
	}
	c.start(opening.Main, socket, limited)
	select {
	case c.forked <- struct{}{}:
	default:
	}
	return nil
}

func (c *children) prepare(spareThreads int) error {
	if c.prepared {
		return nil
	}
	c.prepared = true
	headroom.MakeThreads(spareThreads)
	return dropCrashSignals()
}

func (c *children) start(isMain bool, socket *os.File, limited forker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := newProcess(socket)
	switch {
	case c.last != nil:
		p.end(refusal(errors.New("the box's task has ended")))
	case isMain:
		if p.start(limited) {
			c.main = p
			go p.obey()
		}
	default:
		defer socket.Close()
		if err := startLeader(socket, limited); err != nil {
			p.end(refusal(err))
		}
	}
}

// signal reaches every process but init.
func (c *children) signal(sig syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.terminated = c.terminated || sig == unix.SIGTERM
	_ = unix.Kill(everyProcess, sig) // fails if there is no other process
}

// reap collects every process that ends, for as long as init lives.
func (c *children) reap() {
	for range c.forked {
		for {
			var status unix.WaitStatus
			pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
			if errors.Is(err, unix.ECHILD) {
				break
			}
			c.note(pid, status)
		}
		c.endIfDone()
	}
}

// note follows the main process. When that ends, it kills all the others, unless they are acting
// on a SIGTERM: a shell script dies of that at once, while the server below it is still saving its data.
func (c *children) note(pid int, status unix.WaitStatus) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.main == nil || pid != c.main.pid:
	case status.Stopped():
		c.main.reportStop()
	default:
		c.last = new(exited(status))
		if c.main.windsDown {
			go c.windDown()
		} else if !c.terminated {
			_ = unix.Kill(everyProcess, unix.SIGKILL) // fails if there is no other process
		}
	}
}

func (c *children) endIfDone() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last != nil {
		c.main.end(*c.last)
		c.supervisor.Close()
	}
}
