package session

import (
	"context"
	"errors"
	"slices"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/inspect"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/ruleset"
)

// Site is a place where a task runs behind a closed network, such as a box or
// one start of a container. Each tier has its own kind.
type Site interface {
	// Layers observes what protects the task. If a layer that must be there is
	// missing, it returns an error beside the layers, and the Site is not served.
	Layers() ([]record.Layer, error)
	// Network returns what there is to serve.
	Network() Network
	// Attend stays with the task until that ends. It is called once the network
	// is served. When ctx ends, the network will be served no longer.
	Attend(ctx context.Context) error
}

// Network is a Site's namespace, with the ways that lead into it.
type Network struct {
	gateway.Network
	// Published are the listeners for the policy's published ports.
	Published *publish.Ports
	// Forwarded are the ports that reach the task whatever the policy says,
	// because its engine publishes them.
	Forwarded []uint16
	// IsOpenToCluster says that every port on which the task listens can be reached from its cluster.
	IsOpenToCluster bool
	// Seen is given the process behind each event, and must not block. It may be nil.
	Seen func(event.Process)
}

// Serve records the Site's layers, serves its network, publishes its ports, and
// attends it to its end. The Site is told to end early if ctx ends, or if the run
// can no longer be recorded. The Site stays the caller's to close. A session
// serves one Site at a time, since its record has one list of layers. Tools serves more boxes beside it.
func (s *Session) Serve(ctx context.Context, site Site) error {
	if err := s.Enforce(site); err != nil {
		return err
	}
	network := site.Network()
	events := siteEvents{session: s, seen: network.Seen}
	served, err := gateway.Start(s.gatewayConfig(nil, s.live.rulesFor(""), s.Inspection, events), network.Network)
	if err != nil {
		return err
	}
	network.Published.Serve(network.Sockets.Dial, s.limits.Published)
	defer s.live.ports.leadTo(network, s.limits.Published)()
	return s.attend(ctx, served, site.Attend)
}

// attend ends the context of a Site if its gateway or the record fails, and closes the gateway afterwards.
func (s *Session) attend(ctx context.Context, served *gateway.Gateway, attend func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-s.Record.Failed(): // End reports the cause
		case <-served.Failed():
		case <-ctx.Done():
		}
		cancel()
	}()
	err := attend(ctx)
	return errors.Join(err, served.Close())
}

// Enforce records the layers that are in force. Serve calls it first, and a Site
// calls it again when its layers change.
func (s *Session) Enforce(site Site) error {
	layers, err := site.Layers()
	if len(layers) == 0 && err != nil {
		return err // nothing was observed
	}
	layers = slices.Concat(layers, s.stopper.layers())
	return errors.Join(err, s.live.setSite(layers, site.Network()))
}

// siteEvents is the sink of the session's own Site.
type siteEvents struct {
	session *Session
	seen    func(event.Process)
}

func (s siteEvents) Emit(e event.Event) {
	if s.seen != nil {
		s.seen(e.Process)
	}
	s.session.Emit(e)
}

// gatewayConfig takes a chain of tools, or nil for the session's own Site.
func (s *Session) gatewayConfig(chain []string, rules func() *ruleset.Set, inspection *inspect.Inspection, events event.Sink) gateway.Config {
	network := s.live.network()
	box := ask.Box{Tools: chain, Rules: rules, Events: events}
	return gateway.Config{
		Rules:          rules,
		SyntheticRange: network.SyntheticRange,
		LocalhostPorts: network.LocalhostPorts,
		Upstreams:      s.proxies.ByOpening,
		Roots:          s.Inspection.Roots.Pool,
		Inspection:     inspection.ForProxy(rules),
		Limits:         s.limits,
		Events:         events,
		Meter:          &s.meter,
		Capture:        &captureBlocks{file: s.Record.Capture()},
		Denials:        s.denialsFor(box),
		Asking:         s.askingFor(box),
		Cluster:        s.cluster,
		Stderr:         s.Console.stderr,
	}
}
