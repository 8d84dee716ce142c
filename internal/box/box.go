// Package box starts the confined process tree.
//
//	supervisor -> helper -> bwrap -> init -> task
//
// The helper is Postern again, in new user, network, mount and PID namespaces.
// It sets up the network, starts bwrap and keeps the guard mounts in place.
// It is process 1 of its namespace, so nothing below it outlives it.
package box

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/postern/postern/internal/box/activity"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/headroom"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/wire"
)

// Hostname is the box's host name.
const Hostname = "postern"

// Config describes a box.
type Config struct {
	Bwrap     string
	Layout    *layout.Layout
	Throwaway Throwaway
	// Room is what the box and Postern have between them.
	Room headroom.Room
	// Cgroup is the folder of the cgroup in which init starts every process, or nil. It stays the caller's.
	Cgroup *os.File
	// Underlays are mounted for bwrap alone before it starts, so they can change what a host path holds.
	Underlays []Underlay
	// Lender comes from another box's LendMounts, if the layout has Loans. It stays the caller's.
	Lender *os.File
	// Serve starts the server of the layout's Served folders, on a mounted FUSE device that it must duplicate.
	Serve func(device *os.File) error
	// Recorder is told what runs in the box, unless it is nil. Each box needs its own.
	Recorder *activity.Recorder
	// ForGuest makes a box whose files and network a guest will use.
	ForGuest bool
}

// Underlay is a mount(2) call.
type Underlay struct {
	Source, Target, Data wire.Text
	Type                 string
	Flags                uintptr
}

// Box is a box whose init is waiting for a task.
type Box struct {
	// Network holds the box's sockets.
	Network *netns.Client
	// Proc is the box's own /proc.
	Proc *os.File
	// Frames carries a guest's Ethernet frames, in a box that is ForGuest.
	Frames *os.File

	helper     *helperProcess
	helperConn *wire.Conn[helperRequest, helperReport]
	init       *wire.Conn[boxinit.Request, boxinit.Report]
	cover      *coverConn
	layout     *layout.Layout
	room       headroom.Room
	cgroup     *os.File
	recorders  recorders
	lendMu     sync.Mutex  // allows one request on the helper's lending socket at a time
	guarded    bool        // the helper is keeping the guards
	started    atomic.Bool // init has been given a process
}

// Spawn starts the helper, which gets ready while the caller works out the Config. The Box must be closed.
func Spawn() (*Box, error) {
	helper, err := startHelper()
	if err != nil {
		return nil, explainSpawn(err)
	}
	return &Box{
		helper:     helper,
		helperConn: wire.New[helperRequest, helperReport](helper.control),
		init:       wire.New[boxinit.Request, boxinit.Report](helper.init),
	}, nil
}

// Build has bwrap make the root, and returns once every guard is in place.
func (b *Box) Build(config Config) (err error) {
	if config.Cgroup != nil {
		config.Layout, err = withOneCgroup(config.Layout, filepath.Dir(config.Cgroup.Name()))
		if err != nil {
			return err
		}
	}
	if err := b.build(config); err != nil {
		return b.explain(err)
	}
	return nil
}

func (b *Box) build(config Config) error {
	trees, err := withoutRootOnlyFiles(config.Layout)
	defer closeTrees(trees)
	if err != nil {
		return err
	}
	request, err := newLaunch(config, trees)
	if err != nil {
		return err
	}
	fds := treeFDs(trees)
	if config.ForGuest {
		socket, err := b.newCoverSocket()
		if err != nil {
			return err
		}
		defer socket.Close()
		fds = append(fds, int(socket.Fd()))
	}
	if len(request.Loans) > 0 {
		fds = append(fds, int(config.Lender.Fd()))
	}
	if err := b.helperConn.Send(helperRequest{Launch: request}, fds...); err != nil {
		return err
	}
	if fill := config.Throwaway.Fill; fill != nil {
		if err := b.fillThrowaway(fill); err != nil {
			return err
		}
	}
	if request.Serves {
		if err := b.startFileServer(config.Serve); err != nil {
			return err
		}
	}
	if err := b.startFileRecorder(config); err != nil {
		return err
	}
	if b.Network, err = netns.Connect(b.helper.network); err != nil {
		return err
	}
	if config.ForGuest {
		b.Frames, err = b.Network.LinkGuest()
		if err != nil {
			return err
		}
	}
	// The network is finished, so init can probe it while the helper mounts the guards.
	if err := b.init.Send(boxinit.Request{Probe: b.Network.ProbeTargets()}); err != nil {
		return err
	}
	b.layout = config.Layout
	b.room = config.Room
	b.cgroup = config.Cgroup
	return b.placeGuards()
}

// placeGuards waits for init's hello, and has the helper mount the guards in init's namespace.
func (b *Box) placeGuards() error {
	_, files, err := b.expect(boxinit.Hello, 3)
	if err != nil {
		return err
	}
	b.Proc = files[0]
	namespace, mountTable := files[1], files[2]
	defer namespace.Close()
	defer mountTable.Close()
	if err := b.orderGuards(namespace, mountTable); err != nil {
		return err
	}
	b.guarded = true
	return b.startProgramRecorder()
}

// Observe returns the box as its init finds it, and checks that a connection
// made there arrives at the proxy's listeners.
func (b *Box) Observe() (boxinit.Observation, error) {
	if err := b.init.Send(boxinit.Request{Observe: true}); err != nil {
		return boxinit.Observation{}, b.explain(err)
	}
	report, _, err := b.expect(boxinit.Observed, 0)
	if err != nil {
		return boxinit.Observation{}, b.explain(err)
	}
	return report.Observation, b.Network.ConfirmProbes()
}

func (b *Box) expect(kind boxinit.Kind, fileCount int) (boxinit.Report, []*os.File, error) {
	report, files, err := b.init.Receive()
	if err == nil && (report.Kind != kind || len(files) != fileCount) {
		wire.CloseAll(files)
		err = fmt.Errorf("the box's init reported %q where %q was due", report.Kind, kind)
	}
	return report, files, err
}

// Stop has the helper look at the guards once more and end, which ends every
// process of the box.
func (b *Box) Stop() {
	if !b.guarded || b.helperConn.Send(helperRequest{}) != nil {
		b.helper.kill()
	}
}

// Close returns when no process of the box is left. It may be called twice.
func (b *Box) Close() {
	b.helper.close()
	if b.Network != nil {
		b.Network.Close()
	}
	b.Proc.Close()
}

// explain turns a lost connection into what the process at its other end said as it died.
func (b *Box) explain(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
		return err
	}
	output := readOutput(b.helper.output)
	if b.started.Load() && output != "" { // the host lacks nothing, since the box has worked
		return fmt.Errorf("the box failed: %s", output)
	}
	return explainOutput(output)
}
