// Package attach is the tier of `postern attach`. It takes the network of a
// running container, and follows the container through its restarts.
package attach

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/container"
	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/tier"
	"github.com/postern/postern/ruleset"
)

// attachment is what lasts from one start of the container to the next.
type attachment struct {
	session   *session.Session
	container *container.Container
	publish   []policy.Publish
	unapplied []record.Layer
	// windows are the times in which the container ran and was not yet closed.
	windows []record.Window
}

// Attach puts a running container's network under the policy, until ctx ends or
// the container is detached or removed. It returns the status to exit with and,
// if Postern itself failed, the cause.
func Attach(ctx context.Context, options session.Options, c *container.Container) (int, error) {
	options.Ending = ctx.Done()
	var err error
	options.Policy, err = tier.ForContainer(options.Policy)
	if err != nil {
		return session.StatusFailed, err
	}
	if needsInspection(options.Policy) {
		return session.StatusFailed, cure.With(
			errors.New("methods, paths, inspect, credentials and model endpoints need a CA that a running container does not trust"),
			"Remove them from the policy, or use `postern sidecar`")
	}
	process, err := c.Open(ctx)
	if err != nil {
		return session.StatusFailed, fmt.Errorf("cannot attach to %s: %w", c, err)
	}
	s, err := session.Begin(options, record.ModeAttach, []string{c.String()})
	if err != nil {
		process.Close()
		return session.StatusFailed, err
	}
	a := &attachment{
		session:   s,
		container: c,
		publish:   options.Policy.Network.Publish,
		unapplied: tier.WarnOfUnapplied(s.Console, options.Policy),
	}
	return s.End(0, a.follow(s.UntilStopping(ctx), process))
}

func needsInspection(p policy.Policy) bool {
	return len(p.Credentials) > 0 || len(p.Models.Endpoints) > 0 || slices.ContainsFunc(p.Network.Allow, ruleset.Rule.Inspects)
}

// Detach gives a container its own network back, and so ends its Attach.
func Detach(c *container.Container) error {
	process, err := c.OpenUnvetted()
	if err == nil {
		defer process.Close()
		err = keeper.Detach(process)
	}
	if err != nil {
		return fmt.Errorf("cannot detach from %s: %w", c, err)
	}
	return nil
}

// follow serves one start of the container after another.
func (a *attachment) follow(ctx context.Context, process *container.Process) error {
	say := a.session.Console.Say
	for restarted := false; ; restarted = true {
		end, err := a.serve(ctx, process, restarted)
		process.Close()
		switch {
		case err != nil:
			return err
		case end == keeper.Detached:
			say("%s was detached", a.container)
			return nil
		case end != keeper.Stopped:
			say("%s stays closed until it restarts; `postern detach %s` opens it", a.container, a.container.Arguments())
			return nil
		}
		say("%s has stopped", a.container)
		process, err = a.container.AwaitRestart(ctx)
		switch {
		case errors.Is(err, container.ErrGone):
			say("%s is gone; what takes its place is open until you attach to it", a.container)
			return nil
		case errors.Is(err, context.Canceled):
			say("%s will be open when it starts again", a.container)
			return nil
		case err != nil:
			return a.stopAfterRestart(err)
		}
	}
}

// serve closes and serves one start of the container. It returns no End if it is Postern that stops.
func (a *attachment) serve(ctx context.Context, process *container.Process, restarted bool) (keeper.End, error) {
	ports, err := publish.Listen(a.publish)
	if err != nil {
		return a.leftOpen(process, restarted, err)
	}
	defer ports.Close()
	forwarded := keeper.Ports{TCP: a.container.Published("tcp"), UDP: a.container.Published("udp")}
	lease, err := keeper.Borrow(process, forwarded)
	if err != nil {
		return a.leftOpen(process, restarted, err)
	}
	defer lease.Close()
	if err := a.recordWindow(process, lease.Closed); err != nil {
		return "", a.staysClosed(err)
	}
	started := newSite(ctx, a, process, lease, ports, forwarded)
	defer started.close()
	err = a.session.Serve(ctx, started)
	if err != nil && !started.escaped {
		err = a.staysClosed(err)
	}
	return started.end, err
}

// leftOpen deals with a start of the container that could not be closed.
func (a *attachment) leftOpen(process *container.Process, restarted bool, cause error) (keeper.End, error) {
	switch {
	case container.Ended(process.Handle):
		return keeper.Stopped, a.recordWindow(process, time.Now())
	case restarted:
		err := a.stopAfterRestart(cause)
		return "", errors.Join(err, a.recordWindow(process, time.Now()))
	}
	return "", fmt.Errorf("cannot attach to %s: %w", a.container, cause)
}

func (a *attachment) stopAfterRestart(cause error) error {
	return a.stop(fmt.Errorf("cannot attach to %s after its restart: %w", a.container, cause))
}

// stop keeps a container that cannot be closed from running on, open and unwatched.
func (a *attachment) stop(cause error) error {
	if err := a.container.Stop(); err != nil {
		return cure.With(cause, "It may be OPEN, so stop it yourself; Postern could not: %s", cure.Explain(err))
	}
	return cure.With(cause, "Postern has therefore stopped it")
}

func (a *attachment) staysClosed(cause error) error {
	return cure.With(cause, "%s stays closed; attach again to serve it", a.container)
}

// recordWindow records that the container was open from its start until closed.
// That time is zero if an earlier attach had closed it.
func (a *attachment) recordWindow(process *container.Process, closed time.Time) error {
	if !closed.IsZero() {
		from := process.Started.UTC().Truncate(time.Millisecond)
		until := closed.UTC().Truncate(time.Millisecond)
		a.windows = append(a.windows, record.Window{From: from, Until: until, Millis: until.Sub(from).Milliseconds()})
	}
	return a.session.Record.Update(func(run *record.Run) {
		run.Container = record.Container{ID: a.container.ID, Name: a.container.Name, Open: a.windows}
	})
}
