package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/container/target"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
)

// patrolInterval is how soon the keeper notices a new link or the container's end.
const patrolInterval = 100 * time.Millisecond

// custody is the state of an attached container's keeper. One goroutine owns it.
type custody struct {
	*desk
	uplinks   netns.Uplinks
	namespace os.FileInfo
	closed    bool
	linksLost bool
	// process is a pidfd of the container's main process, or nil once that has ended.
	process  *os.File
	relaying bool
}

// Main keeps the namespace that it inherited, until that is detached or out of use.
func Main() error {
	// `pkill postern` is meant for the supervisor; the links would end with the keeper.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	inherited := os.NewFile(listenerFD, "listener")
	socket, err := net.FileListener(inherited)
	listener, ok := socket.(*net.UnixListener)
	if err != nil || !ok {
		return errors.New("only `postern attach` starts this process")
	}
	inherited.Close()
	c, err := newCustody(os.NewFile(networkFD, "network"))
	if err != nil {
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("postern-keeper"), 0) // only for ps
	// Whoever started the keeper waits for the end of its stderr.
	if err := unix.Dup3(unix.Stdout, unix.Stderr, 0); err != nil {
		return err
	}
	c.keep(admit(listener))
	return nil
}

func newCustody(network *os.File) (c *custody, err error) {
	c = new(custody)
	if c.namespace, err = network.Stat(); err != nil {
		return nil, err
	}
	if c.uplinks.Inside, err = netns.Open(network); err != nil {
		return nil, fmt.Errorf("enter the container's network: %w", err)
	}
	if c.uplinks.Outside, err = netns.Create(); err != nil {
		return nil, err
	}
	if c.desk, err = newDesk(c.uplinks.Inside.Do, c.uplinks.Outside); err != nil {
		return nil, err
	}
	return c, c.enter(func() error {
		c.linksLost = netns.Sealed()
		return nil
	})
}

func (c *custody) keep(visits <-chan visit) {
	select {
	case v := <-visits:
		c.answer(v)
	case <-time.After(requestTimeout):
	}
	for patrol := time.Tick(patrolInterval); c.closed; {
		select {
		case v := <-visits:
			c.answer(v)
		case <-patrol:
			c.patrol()
		}
	}
}

func (c *custody) answer(v visit) {
	switch {
	case v.Verb == verbDetach:
		v.finish(c.detach())
	case v.Verb == verbDrop:
		v.finish(c.uplinks.Drop(v.Addrs))
	case v.Verb != verbServe || len(v.files) != 2:
		v.finish(fmt.Errorf("the keeper cannot %q", v.Verb))
	case !c.free(busyTimeout):
		v.finish(cure.With(errors.New("another Postern is attached to it"),
			"End that one first; `postern runs` lists it"))
	default:
		if err := c.serve(v); err != nil {
			v.files = v.files[:1] // serve keeps the pidfd
			v.finish(err)
		}
	}
}

func (c *custody) serve(v visit) error {
	c.process.Close()
	c.process = v.files[1]
	var report Report
	if !c.closed {
		if err := c.close(); err != nil {
			return err
		}
		if !c.linksLost {
			report.Closed = time.Now()
		}
	}
	report.Links, report.LinksLost = c.uplinks.Names(), c.linksLost
	err := c.uplinks.Resume()
	if err == nil && !c.relaying {
		err = relayPorts(&c.uplinks, v.Ports)
		c.relaying = err == nil
	}
	if err == nil {
		err = c.lend(v, report)
	}
	if err != nil {
		return cure.With(err, "The container is closed: attach again, or open it with `postern detach`")
	}
	return nil
}

// close does all of its work or, as far as it can, none.
func (c *custody) close() error {
	_, err := c.uplinks.Take()
	if err == nil {
		err = c.enter(netns.Seal)
	}
	if c.closed = err == nil; c.closed {
		return nil
	}
	if c.linksLost {
		return cure.With(err, "The container keeps the rules of an earlier attach; restart it")
	}
	if undoErr := c.open(); undoErr != nil {
		c.closed = true // so that the keeper stays, with what links it has
		return cure.With(fmt.Errorf("%w; undoing that failed too: %w", err, undoErr),
			"The container's network is broken and may be open; restart it")
	}
	return cure.With(err, "The container is as it was, and open")
}

// open removes the rules last, so that they hold if the links cannot be restored.
func (c *custody) open() error {
	if err := c.uplinks.GiveBack(); err != nil {
		return err
	}
	return c.enter(netns.Unseal)
}

func (c *custody) detach() error {
	if c.linksLost {
		return cure.With(errors.New("its links were lost when their keeper was killed, so it stays closed"),
			"Restart the container")
	}
	if !c.closed {
		return errors.New("it is not attached")
	}
	c.recall(Detached)
	if err := c.open(); err != nil {
		if _, takeErr := c.uplinks.Take(); takeErr != nil || c.enter(netns.Seal) != nil {
			return cure.With(err, "The container's network is broken and may be open; restart it")
		}
		return cure.With(err, "The container stays closed; restart it")
	}
	c.closed = false
	return nil
}

func (c *custody) patrol() {
	if c.process != nil && target.Ended(c.process) {
		c.process.Close()
		c.process = nil
		c.uplinks.Park()
		c.recall(Stopped)
	}
	// The namespace may outlive that process: in a pod, or where Podman reuses it.
	if c.process == nil && !c.inUse() {
		_ = c.open() // for the engine to clean up; if not, the links end with the keeper
		c.closed = false
		return
	}
	if n, err := c.uplinks.Take(); err != nil && c.stillOpen() {
		c.tell(Report{Error: cure.Explain(err)})
		c.recall(Stopped)
	} else if n > 0 {
		c.tell(Report{Links: c.uplinks.Names()})
	}
}

// stillOpen tells a link that cannot be taken from one that the engine removed meanwhile.
func (c *custody) stillOpen() bool {
	_, err := c.uplinks.Take()
	return err != nil && c.process != nil && !target.Ended(c.process)
}

// inUse reports whether any process but the keeper is in the namespace.
func (c *custody) inUse() bool {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err != nil || pid == os.Getpid() {
			continue
		}
		if info, err := os.Stat("/proc/" + entry.Name() + "/ns/net"); err == nil && os.SameFile(info, c.namespace) {
			return true
		}
	}
	return err != nil
}
