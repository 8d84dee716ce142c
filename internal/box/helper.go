package box

import (
	"fmt"
	"math"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/headroom"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
)

// The helper gets a Launch, then the Guards, and last an empty request to end.
type helperRequest struct {
	Launch *launch
	Guards guardOrders
}

// The first report says that the guards stand; each later one tells of a lapse.
type helperReport struct {
	Lapse Lapse
	// Unwatched says why attempts on files, or on those in the home, cannot be recorded.
	Unwatched string `json:",omitempty"`
}

type helperConn = wire.Conn[helperReport, helperRequest]

// HelperMain runs the helper until the supervisor is gone or something fails.
func HelperMain() error {
	if os.Getpid() != 1 {
		return reexec.ErrStartedByHand
	}
	if err := unix.CloseRange(initFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close_range: %w", err)
	}
	// bwrap finds its child in /proc, which must therefore be this PID namespace's.
	// In a new user namespace, no mount propagates back to the host.
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc in the new namespace: %w", err)
	}
	done := make(chan error, 2)
	// The network is needed last, so it is set up while bwrap works and a processor is idle.
	bwrapStarted := func() {
		go func() { done <- serveNetwork() }()
		go serveLending()
	}
	go func() { done <- serveBox(bwrapStarted) }()
	return <-done
}

func serveNetwork() error {
	socket, err := wire.Inherit(networkFD)
	if err != nil {
		return err
	}
	if err := netns.Tune(); err != nil {
		return err
	}
	if err := netns.AddStub(); err != nil {
		return err
	}
	holder, err := netns.Install()
	if err != nil {
		return err
	}
	return holder.Serve(socket)
}

func serveBox(bwrapStarted func()) error {
	socket, err := wire.Inherit(controlFD)
	if err != nil {
		return err
	}
	supervisor := wire.New[helperReport, helperRequest](socket)
	request, trees, err := supervisor.Receive()
	if err != nil {
		return err
	}
	launch := request.Launch
	var coverSocket *os.File
	if launch.ForGuest {
		coverSocket = trees[len(trees)-1]
		trees = trees[:len(trees)-1]
	}
	var lender *os.File
	if len(launch.Loans) > 0 {
		lender = trees[len(trees)-1]
		trees = trees[:len(trees)-1]
	}
	if err := launch.stage(supervisor, trees); err != nil {
		return err
	}
	if err := launch.startBwrap(); err != nil {
		return fmt.Errorf("start %s: %w", launch.Bwrap, err)
	}
	bwrapStarted()
	if launch.Serves {
		if err := mountFileServer(supervisor); err != nil {
			return err
		}
	}
	lookout, err := startLookout(supervisor, launch.Lookout)
	if err != nil {
		return err
	}
	headroom.MakeThreads(launch.SpareThreads)
	return finishRoot(supervisor, launch, lookout, lender, coverSocket)
}

// finishRoot adds the bounds, the grafts, the loans and the guards to the root that bwrap makes, and then keeps the guards.
func finishRoot(supervisor *helperConn, launch *launch, lookout *lookout, lender, coverSocket *os.File) error {
	lent, err := detachLoans(launch.Loans, lender)
	if err != nil {
		return err
	}
	var detached []int
	for _, g := range launch.Grafts {
		tree, err := g.detach()
		if err != nil {
			return err
		}
		detached = append(detached, tree)
	}
	request, files, err := supervisor.Receive()
	if err != nil {
		return err
	}
	namespace, mountTable, host := files[0], files[1], files[2]
	defer namespace.Close()
	if coverSocket != nil {
		go coverOnRequest(coverSocket, namespace)
	}
	if err := enterMounts(namespace); err != nil {
		return fmt.Errorf("enter the box's mounts: %w", err)
	}
	for _, b := range launch.Bounds {
		if err := b.apply(); err != nil {
			return err
		}
	}
	for i, g := range launch.Grafts {
		if err := g.attach(detached[i]); err != nil {
			return err
		}
	}
	for i, l := range launch.Loans {
		if err := l.attach(lent[i]); err != nil {
			return err
		}
	}
	return keepGuards(supervisor, request.Guards, lookout, mountTable, host)
}

// enterMounts moves the calling goroutine into a mount namespace, for good.
func enterMounts(namespace *os.File) error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)
}
