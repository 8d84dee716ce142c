package target

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/postern/postern/internal/container/engine"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// restartPoll adds to the time for which a restarted container is open. Events
// would be quicker, but Podman can be set up without them.
const restartPoll = 50 * time.Millisecond

// Container is what the user named: an engine's container, or a bare process.
type Container struct {
	engine.Container
	engine *engine.Engine // nil for a bare process
}

// Find asks the engines for a container, by name or id.
func Find(ctx context.Context, ref string) (*Container, error) {
	e, c, err := engine.Find(ctx, ref)
	return &Container{Container: c, engine: e}, err
}

// OfProcess returns the container of some other runtime that has this main process.
func OfProcess(pid int) *Container {
	c := new(Container)
	c.State.Running, c.State.PID = true, pid
	return c
}

func (c *Container) String() string {
	if c.engine == nil {
		return "process " + strconv.Itoa(c.State.PID)
	}
	return c.Name
}

// Arguments returns what names the container on Postern's command line.
func (c *Container) Arguments() string {
	if c.engine == nil {
		return "--pid " + strconv.Itoa(c.State.PID)
	}
	return safetext.ShellWord(c.Name)
}

// OpenUnvetted opens the main process.
func (c *Container) OpenUnvetted() (*Process, error) {
	if !c.State.Running || c.State.PID <= 0 {
		return nil, ErrGone
	}
	if owner := c.NetworkOwner(); owner != "" {
		return nil, cure.With(fmt.Errorf("it uses the network of the container %.12s", owner),
			"Name that one, which covers both")
	}
	p, err := open(c.State.PID)
	if err != nil || c.engine == nil {
		return p, err
	}
	return p.unless(p.checkIdentity(c.ID, c.NetworkSettings.SandboxKey))
}

// Open opens the main process, unless the container, or one that shares its
// network, could undo what Postern does.
func (c *Container) Open(ctx context.Context) (*Process, error) {
	p, err := c.OpenUnvetted()
	if err != nil {
		return nil, err
	}
	if c.engine == nil {
		return p.unless(p.vet(engine.UsualSockets()))
	}
	sockets := append(engine.UsualSockets(), c.engine.Socket)
	if err := vetContainer(c.Container, p, sockets); err != nil {
		return p.unless(err)
	}
	return p.unless(c.vetOthers(ctx, p, sockets))
}

func vetContainer(c engine.Container, p *Process, sockets []string) error {
	switch {
	case c.HostConfig.NetworkMode == "host":
		return errHostNetwork
	case c.HostConfig.Privileged:
		return cure.With(errors.New("it is privileged, and so could undo Postern's work"),
			"Start it without --privileged")
	}
	return p.vet(sockets)
}

// vetOthers compares namespaces and not settings, as a container can join through a third one.
func (c *Container) vetOthers(ctx context.Context, own *Process, sockets []string) error {
	running, err := c.engine.Running(ctx)
	if err != nil {
		return err
	}
	for _, other := range running {
		if other.ID == c.ID || other.State.PID <= 0 {
			continue
		}
		p, err := open(other.State.PID)
		if err == nil {
			if p, err = p.unless(vetOther(other, p, own, sockets)); err == nil {
				p.Close()
			}
		}
		if err != nil && !errors.Is(err, ErrGone) {
			return err
		}
	}
	return nil
}

func vetOther(other engine.Container, p, own *Process, sockets []string) error {
	switch {
	case isSame(p.path("ns/net"), own.path("ns/net")):
		if err := vetContainer(other, p, sockets); err != nil {
			return fmt.Errorf("%s shares its network, and %w", other.Name, err)
		}
	case isSame(p.path("ns/pid"), own.path("ns/pid")):
		return cure.With(fmt.Errorf("it shares a PID namespace with %s, so it can reach processes that have another network", other.Name),
			"Start them without that --pid")
	}
	return nil
}

// AwaitRestart opens the container once it runs again. The error is ErrGone if it never will.
func (c *Container) AwaitRestart(ctx context.Context) (*Process, error) {
	for c.engine != nil {
		// An engine that does not answer may be restarting, and its containers with it.
		now, err := c.engine.Inspect(ctx, c.ID)
		if errors.Is(err, engine.ErrNoContainer) {
			break
		}
		if err == nil {
			c.Container = now
			if p, err := c.Open(ctx); !errors.Is(err, ErrGone) {
				return p, err
			}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(restartPoll):
		}
	}
	return nil, ErrGone
}

// Stop stops the container at once.
func (c *Container) Stop() error {
	if c.engine == nil {
		return errors.New("no engine is known for it")
	}
	return c.engine.Stop(context.Background(), c.ID)
}

// Disconnected returns the addresses that the engine has taken from the container since the last call.
func (c *Container) Disconnected(ctx context.Context) []netip.Addr {
	if c.engine == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	now, err := c.engine.Inspect(ctx, c.ID)
	if err != nil || !now.State.Running || now.State.PID != c.State.PID {
		return nil
	}
	before, after := c.Addrs(), now.Addrs()
	c.Container = now
	return slices.DeleteFunc(before, func(addr netip.Addr) bool { return slices.Contains(after, addr) })
}

// OwnNames returns the name and aliases that lead to this container and to no sibling.
func (c *Container) OwnNames() []string {
	if c.engine == nil {
		return nil
	}
	names, siblings := []string{c.Name}, c.Siblings()
	for _, endpoint := range c.NetworkSettings.Networks {
		names = append(names, endpoint.Aliases...)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		host, err := ruleset.ParseHost(name)
		return err != nil || siblings(host) != nil
	})
}

// Siblings returns a resolver of the containers on its networks, or nil if no engine knows them.
func (c *Container) Siblings() func(ruleset.Host) []netip.Addr {
	if c.engine == nil {
		return nil
	}
	return c.engine.Siblings(c.ID).Resolve
}
