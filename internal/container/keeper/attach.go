package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/container"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
)

// pollInterval is how soon the keeper notices a new link or the container's end.
const pollInterval = 100 * time.Millisecond

// attachKeeper is the state of an attached container's keeper. One goroutine owns it.
type attachKeeper struct {
	// namespace identifies the container's network namespace.
	namespace fs.FileInfo
	uplinks   *netns.Uplinks
	isolation isolation
	lender    *lender
	// mainProcess is a pidfd of the container's main process, or nil once that has ended.
	mainProcess *os.File
	// relaying says that the engine's published ports are relayed already.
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
	k, err := newAttachKeeper(os.NewFile(networkFD, "network"))
	if err != nil {
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("postern-keeper"), 0) // The name is only for ps.
	// Whoever started the keeper waits for the end of its stderr.
	if err := unix.Dup3(unix.Stdout, unix.Stderr, 0); err != nil {
		return err
	}
	k.run(acceptCalls(listener))
	return nil
}

func newAttachKeeper(namespaceFile *os.File) (*attachKeeper, error) {
	namespace, err := namespaceFile.Stat()
	if err != nil {
		return nil, err
	}
	inside, err := netns.Open(namespaceFile)
	if err != nil {
		return nil, fmt.Errorf("enter the container's network: %w", err)
	}
	outside, err := netns.Create()
	if err != nil {
		return nil, err
	}
	lender, err := newLender(inside.Do, outside)
	if err != nil {
		return nil, err
	}
	uplinks := &netns.Uplinks{Inside: inside, Outside: outside}
	k := &attachKeeper{
		namespace: namespace,
		uplinks:   uplinks,
		isolation: isolation{network: kernelNetwork{uplinks}},
		lender:    lender,
	}
	err = inside.Do(func() error {
		k.isolation.linksLost = netns.Sealed()
		return nil
	})
	return k, err
}

// run answers the call that the keeper was started for, and goes on for as long as the network is closed.
func (k *attachKeeper) run(calls <-chan *call) {
	select {
	case c := <-calls:
		k.answer(c)
	case <-time.After(requestTimeout):
	}
	ticks := time.Tick(pollInterval)
	for k.isolation.closed {
		select {
		case c := <-calls:
			k.answer(c)
		case <-ticks:
			k.poll()
		}
	}
}

func (k *attachKeeper) answer(c *call) {
	switch {
	case c.Verb == verbDetach:
		c.finish(k.isolation.open(func() { k.lender.endLease(Detached) }))
	case c.Verb == verbDrop:
		c.finish(k.uplinks.Drop(c.Addrs))
	case c.Verb == verbServe && len(c.files) == 2:
		if err := k.serve(c); err != nil {
			c.finish(err)
		}
	default:
		c.finish(fmt.Errorf("the keeper cannot %q", c.Verb))
	}
}

// serve closes the network if need be, and lends it to the caller.
func (k *attachKeeper) serve(c *call) error {
	if !k.lender.awaitIdle(busyTimeout) {
		return cure.With(errors.New("another Postern is attached to it"), "End that one first; `postern runs` lists it")
	}
	k.mainProcess.Close()
	k.mainProcess = c.files[1]
	c.files = c.files[:1]

	report := Report{LinksLost: k.isolation.linksLost}
	if !k.isolation.closed {
		if err := k.isolation.close(); err != nil {
			return err
		}
		if !k.isolation.linksLost {
			report.Closed = time.Now()
		}
	}
	report.Links = k.uplinks.Names()
	return cure.With(k.lend(c, report), "The container is closed: attach again, or open it with `postern detach`")
}

func (k *attachKeeper) lend(c *call, report Report) error {
	if err := k.uplinks.Resume(); err != nil {
		return err
	}
	if !k.relaying {
		if err := relayPorts(k.uplinks, c.Ports); err != nil {
			return err
		}
		k.relaying = true
	}
	return k.lender.lend(c, report)
}

// poll looks for the container's end, and for new links.
func (k *attachKeeper) poll() {
	if k.mainProcess != nil && container.Ended(k.mainProcess) {
		k.mainProcess.Close()
		k.mainProcess = nil
		k.uplinks.Park()
		k.lender.endLease(Stopped)
	}
	// The namespace may outlive that process: in a pod, or where Podman reuses it.
	if k.mainProcess == nil && !k.namespaceInUse() {
		k.isolation.abandon()
		return
	}
	k.takeNewLinks()
}

func (k *attachKeeper) takeNewLinks() {
	taken, err := k.uplinks.Take()
	if taken > 0 {
		k.lender.notify(Report{Links: k.uplinks.Names()})
	}
	if err == nil {
		return
	}
	// A second try tells a link that cannot be taken from one that the engine removed meanwhile.
	if _, againErr := k.uplinks.Take(); againErr == nil {
		return
	}
	if k.mainProcess != nil && !container.Ended(k.mainProcess) {
		k.lender.notify(Report{Error: cure.Explain(err)})
		k.lender.endLease(Stopped)
	}
}

// namespaceInUse reports whether any process but the keeper is in the namespace, or may be.
func (k *attachKeeper) namespaceInUse() bool {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return true
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		namespace, err := os.Stat("/proc/" + entry.Name() + "/ns/net")
		if err == nil && os.SameFile(namespace, k.namespace) {
			return true
		}
	}
	return false
}
