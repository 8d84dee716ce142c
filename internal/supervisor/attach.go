package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/container/target"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// disconnectPoll is how soon Postern notices `docker network disconnect`.
const disconnectPoll = time.Second

// attachment is the state of one Attach.
type attachment struct {
	*Session
	container *target.Container
	unapplied []record.Layer
	windows   []record.Window
}

// Attach puts a running container's network under the policy, until ctx ends
// or the container is detached or removed. It returns like Run.
func Attach(ctx context.Context, options Options, container *target.Container) (int, error) {
	p := options.Policy
	if len(p.Credentials) > 0 || len(p.Models.Endpoints) > 0 || slices.ContainsFunc(p.Network.Allow, ruleset.Rule.Inspects) {
		return StatusFailed, cure.With(errors.New("methods, paths, inspect, credentials and model endpoints need a CA that a running container does not trust"),
			"Remove them from the policy, or use `postern sidecar`")
	}
	process, err := container.Open(ctx)
	if err != nil {
		return StatusFailed, fmt.Errorf("cannot attach to %s: %w", container, err)
	}
	a := &attachment{container: container}
	if a.Session, err = Begin(options, record.ModeAttach, []string{container.String()}); err != nil {
		process.Close()
		return StatusFailed, err
	}
	a.unapplied = a.reportUnapplied()
	return a.End(0, a.follow(ctx, process))
}

// Detach gives a container its own network back, and so ends its Attach.
func Detach(container *target.Container) error {
	process, err := container.OpenUnvetted()
	if err == nil {
		defer process.Close()
		err = keeper.Detach(process)
	}
	if err != nil {
		return fmt.Errorf("cannot detach from %s: %w", container, err)
	}
	return nil
}

// follow serves one start of the container after another.
func (a *attachment) follow(ctx context.Context, process *target.Process) error {
	for restarted := false; ; restarted = true {
		end, err := a.serve(ctx, process, restarted)
		process.Close()
		switch {
		case err != nil:
			return err
		case end == keeper.Detached:
			a.say("%s was detached", a.container)
			return nil
		case end != keeper.Stopped:
			a.say("%s stays closed until it restarts; `postern detach %s` opens it", a.container, a.container.Arguments())
			return nil
		}
		a.say("%s has stopped", a.container)
		process, err = a.container.AwaitRestart(ctx)
		if errors.Is(err, target.ErrGone) {
			a.say("%s is gone; what takes its place is open until you attach to it", a.container)
			return nil
		}
		if errors.Is(err, context.Canceled) {
			a.say("%s will be open when it starts again", a.container)
			return nil
		}
		if err != nil {
			return a.stop(a.afterRestart(err))
		}
	}
}

func (a *attachment) afterRestart(cause error) error {
	return fmt.Errorf("cannot attach to %s after its restart: %w", a.container, cause)
}

// stop keeps a container that cannot be closed from running on, open and unwatched.
func (a *attachment) stop(cause error) error {
	if err := a.container.Stop(); err != nil {
		return cure.With(cause, "It may be OPEN, so stop it yourself; Postern could not: %v", err)
	}
	return cure.With(cause, "Postern has therefore stopped it")
}

// serve returns no end if it is Postern that stops.
func (a *attachment) serve(ctx context.Context, process *target.Process, restarted bool) (keeper.End, error) {
	ports, err := publish.Listen(a.Policy.Network.Publish)
	var lease *keeper.Lease
	if err == nil {
		defer ports.Close()
		lease, err = keeper.Borrow(process, keeper.Ports{TCP: a.container.Published("tcp"), UDP: a.container.Published("udp")})
	}
	switch {
	case err != nil && target.Ended(process.Handle):
		return keeper.Stopped, a.noteWindow(process, time.Now())
	case err != nil && restarted:
		return "", errors.Join(a.stop(a.afterRestart(err)), a.noteWindow(process, time.Now()))
	case err != nil:
		return "", fmt.Errorf("cannot attach to %s: %w", a.container, err)
	}
	defer lease.Close()
	if err := errors.Join(a.noteWindow(process, lease.Closed), a.enforce(lease)); err != nil {
		return "", a.staysClosed(err)
	}
	ns := Namespace{
		Proc: process.Proc(), Hostname: a.container.Config.Hostname, Aliases: a.container.OwnNames(), Search: process.SearchDomains(),
		Resolve: a.container.Siblings(), Dial: lease.Sockets.DialOutside,
	}
	defer ns.Proc.Close()
	gateway, err := a.serveLease(lease, ns)
	if err != nil {
		return "", a.staysClosed(err)
	}
	defer gateway.Close()
	ports.Serve(lease.Sockets.Dial)
	a.announce(lease)
	return a.attend(ctx, process, lease)
}

func (a *attachment) attend(ctx context.Context, process *target.Process, lease *keeper.Lease) (keeper.End, error) {
	for poll := time.Tick(disconnectPoll); ; {
		select {
		case <-poll:
			a.dropDisconnected(ctx, process)
		case <-ctx.Done():
			return "", nil
		case <-a.Failed():
			return "", nil // End has the cause
		case report, alive := <-lease.Changes:
			switch {
			case !alive:
				err := a.staysClosed(errors.New("the keeper of the container's links was killed"))
				a.Fail(err) // ahead of the Gateway, which misses the keeper too
				return "", err
			case report.Error != "":
				return "", a.stop(fmt.Errorf("%s got a link that Postern cannot take: %s", a.container, report.Error))
			case report.End != "":
				return report.End, nil
			}
			lease.Links = report.Links
			a.dropDisconnected(ctx, process) // which learns the new link's address
			a.say("%s got another link, which Postern took too", a.container)
			if err := a.enforce(lease); err != nil {
				return "", a.staysClosed(err)
			}
		}
	}
}

func (a *attachment) dropDisconnected(ctx context.Context, process *target.Process) {
	addrs := a.container.Disconnected(ctx)
	if len(addrs) == 0 {
		return
	}
	if err := keeper.Drop(process, addrs); err != nil {
		a.say("%s was disconnected from a network, but keeps that link: %v", a.container, err)
		return
	}
	a.say("%s was disconnected from a network, and Postern deleted that link", a.container)
}

func (a *attachment) staysClosed(cause error) error {
	return cure.With(cause, "%s stays closed; attach again to serve it", a.container)
}

// noteWindow records that the container was open from its start until closed, unless that is zero.
func (a *attachment) noteWindow(process *target.Process, closed time.Time) error {
	if !closed.IsZero() {
		from, until := process.Started.UTC().Truncate(time.Millisecond), closed.UTC().Truncate(time.Millisecond)
		a.windows = append(a.windows, record.Window{From: from, Until: until, Millis: until.Sub(from).Milliseconds()})
	}
	return a.Record.Update(func(run *record.Run) {
		run.Container = record.Container{ID: a.container.ID, Name: a.container.Name, Open: a.windows}
	})
}

func (a *attachment) enforce(lease *keeper.Lease) error {
	links := "no link but lo"
	if len(lease.Links) > 0 {
		links += "; took " + strings.Join(lease.Links, ", ")
	}
	layers := append(containerLayers(lease, links),
		record.Layer{Name: "container", Enforced: true, Detail: "own network and PID namespaces; no NET_ADMIN, SYS_ADMIN, SYS_MODULE or engine socket"})
	if len(a.windows) > 0 {
		layer, total := record.Layer{Name: "start"}, time.Duration(0)
		for _, w := range a.windows {
			total += w.Until.Sub(w.From)
			layer.Items = append(layer.Items, fmt.Sprintf("%s for %s", w.From.Format(time.RFC3339), w.Until.Sub(w.From)))
		}
		layer.Detail = fmt.Sprintf("open for %s in all, from each start until Postern closed it", total)
		layers = append(layers, layer)
	}
	return a.Enforce(append(layers, a.unapplied...))
}

func (a *attachment) announce(lease *keeper.Lease) {
	if lease.LinksLost {
		fmt.Fprintf(a.Stderr, "postern: warning: the links of %s were lost with their keeper; its published ports and siblings need a restart of it\n", safetext.Escape(a.container.String()))
	}
	if lease.Closed.IsZero() {
		a.say("attached to %s, which was closed already; run %s", a.container, a.Ref())
		return
	}
	last := a.windows[len(a.windows)-1]
	a.say("attached to %s, which was open for %s; run %s", a.container, last.Until.Sub(last.From), a.Ref())
}
