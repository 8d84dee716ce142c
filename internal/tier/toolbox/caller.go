package toolbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/internal/tier/shim"
)

const (
	// maxMessage is more than the arguments and variables that the kernel usually lets a program have.
	maxMessage = 8 << 20
	// quietWait is how long a call waits for its turn before it says so.
	quietWait = time.Second
	// nestedWait is how long a tool waits to start another. It holds a place itself, so all might wait for ever.
	nestedWait = 30 * time.Second
)

// caller is a box that can call tools: the run's, or a tool's own.
type caller struct {
	box  *box.Box
	disk *throwaway.Disk
	// layout shows the host's files where the box has borrowed them.
	layout *layout.Layout
	// variables are those that Postern gave the box.
	variables    map[string]string
	placeholders map[string]string
	// chain names the tools that led to this box, with its own last.
	chain []string
	// privatePorts lead from the box's localhost to the host's, which a tool must not gain.
	privatePorts []uint16

	// files is the box's root.
	files    *tree.Tree
	listener *net.UnixListener
	calls    sync.WaitGroup

	mu             sync.Mutex
	localhost      *publish.Shared // nil until the box shares it
	leaveLocalhost func()
}

// listen takes a caller's calls until it is closed. When ctx ends, so do the calls.
func (t *Toolbox) listen(ctx context.Context, from *caller) (err error) {
	from.files, err = from.box.OpenRoot()
	if err != nil {
		return err
	}
	err = from.files.At("listen at", shim.Socket[1:], func(dir int, name string) (err error) {
		from.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path.Join(fmt.Sprint("/proc/self/fd/", dir), name)})
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot take calls for tools: %w", err)
	}
	from.listener.SetUnlinkOnClose(false) // that path has lost its meaning
	from.calls.Go(func() {
		for conn := range localsocket.Each(from.listener) {
			t.admit(ctx, from, conn)
		}
	})
	return nil
}

// admit returns when a call has its turn. Meanwhile, later ones wait in the kernel's queue.
func (t *Toolbox) admit(ctx context.Context, from *caller, conn *net.UnixConn) {
	unwatch := context.AfterFunc(ctx, func() { conn.Close() })
	c := &call{Toolbox: t, from: from, socket: boundedSocket{conn}}
	c.shim = wire.New[shim.Answer, shim.Call](c.socket)
	if err := c.awaitTurn(ctx); err != nil {
		c.refuse(err)
		unwatch()
		conn.Close()
		return
	}
	from.calls.Go(func() {
		defer func() { <-t.slots }()
		defer conn.Close()
		defer unwatch()
		c.serve(ctx)
	})
}

func (c *call) awaitTurn(ctx context.Context) error {
	var giveUp <-chan time.Time
	if len(c.from.chain) > 0 {
		giveUp = time.After(nestedWait)
	}
	explain := time.After(quietWait)
	for {
		select {
		case c.slots <- struct{}{}:
			return nil
		case <-explain:
			c.note(fmt.Sprintf("%d tools are running, which is the most, so others wait until one ends", maxRunning))
		case <-giveUp:
			return cure.With(fmt.Errorf("%d tools are running, which is the most", maxRunning), "Start fewer at once")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// close returns when the caller's calls have ended, for which their context must have.
func (from *caller) close() {
	if from.listener != nil {
		from.listener.Close()
	}
	from.calls.Wait()
	if from.leaveLocalhost != nil {
		from.leaveLocalhost()
	}
	if from.files != nil {
		from.files.Close()
	}
}

// join makes the box's localhost a part of shared, unless it is a part of one already. It returns that one.
func (from *caller) join(shared *publish.Shared) (*publish.Shared, error) {
	from.mu.Lock()
	defer from.mu.Unlock()
	if from.localhost != nil {
		return from.localhost, nil
	}
	own, err := from.box.LendLocalhost()
	if err != nil {
		return nil, cure.With(fmt.Errorf("cannot share localhost: %w", err), "Load those modules, or take `localhost: shared` out of the tool")
	}
	from.localhost = shared
	from.leaveLocalhost = shared.Join(own, func(port uint16) bool { return slices.Contains(from.privatePorts, port) })
	return shared, nil
}

// boundedSocket refuses a large message before its first byte is read.
type boundedSocket struct{ *net.UnixConn }

func (s boundedSocket) Read(buffer []byte) (int, error) {
	if len(buffer) > maxMessage {
		return 0, errors.New("the command and its variables are too large")
	}
	return s.UnixConn.Read(buffer)
}
