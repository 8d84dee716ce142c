// Package sidecar is the tier of `postern sidecar`. It serves a compose service
// whose network namespace another service keeps, closed from the start.
package sidecar

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern/postern/internal/container/compose"
	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/tier"
	"github.com/postern/postern/proxy"
)

// Volumes are the folders that a sidecar's gateway shares.
type Volumes struct {
	// Link is shared with the service that owns the namespace, and with no other.
	Link string
	// Handout is shared with the task, which must see it at the same path.
	Handout string
}

// site is the namespace that the other service lends.
type site struct {
	session *session.Session
	lease   *keeper.Lease
	ports   *publish.Ports
	layers  []record.Layer
}

// Serve serves the namespace until ctx ends, or the service that keeps it does.
// It returns the status to exit with and, if Postern itself failed, the cause.
func Serve(ctx context.Context, options session.Options, volumes Volumes) (int, error) {
	options.Ending = ctx.Done()
	var err error
	options.Policy, err = tier.ForContainer(options.Policy)
	if err != nil {
		return session.StatusFailed, err
	}
	ports, err := publish.ListenEverywhere(options.Policy.Network.Publish)
	if err != nil {
		return session.StatusFailed, err
	}
	defer ports.Close()
	lease, err := keeper.BorrowSidecar(ctx, volumes.Link)
	if err != nil {
		return session.StatusFailed, err
	}
	defer lease.Close()
	s, err := session.Begin(options, record.ModeSidecar, []string{lease.Hostname})
	if err != nil {
		return session.StatusFailed, err
	}
	service := &site{session: s, lease: lease, ports: ports}
	if err := service.prepare(options.Policy, volumes.Handout); err != nil {
		return s.End(session.StatusFailed, err)
	}
	return s.End(0, s.Serve(s.UntilStopping(ctx), service))
}

// prepare writes the task's handout, and says what a sidecar cannot do for the policy.
func (s *site) prepare(p policy.Policy, handoutDir string) error {
	handout, err := s.session.Inspection.Handout(handoutDir)
	if err != nil {
		return err
	}
	if err := compose.WriteHandout(handoutDir, handout.Files, handout.Env); err != nil {
		return err
	}
	s.layers = tier.ContainerLayers(s.lease, "no link but lo, from before the task started")
	s.layers = append(s.layers, tier.WarnOfUnapplied(s.session.Console, p)...)
	if len(p.Network.HostPorts) > 0 {
		const detail = "host_ports lead to the gateway's own localhost, which is the host's only with `network_mode: host`"
		s.session.Console.Say("%s", detail)
		s.layers = append(s.layers, record.Layer{Name: "host ports", Enforced: true, Detail: detail})
	}
	return s.session.Record.Update(func(run *record.Run) { run.Container.Name = s.lease.Hostname })
}

func (s *site) Layers() ([]record.Layer, error) { return s.layers, nil }

func (s *site) Network() session.Network {
	return session.Network{
		Network: gateway.Network{
			Sockets:        gateway.SocketsOf(s.lease.Sockets),
			Hostname:       s.lease.Hostname,
			Search:         s.lease.Search,
			Siblings:       proxy.Siblings{Resolve: compose.Siblings},
			KnownAddresses: s.lease.Addresses,
		},
		Published: s.ports,
	}
}

func (s *site) Attend(ctx context.Context) error {
	health, err := compose.AnnounceHealth()
	if err != nil {
		return fmt.Errorf("open the health check's socket: %w", err)
	}
	defer health.Close()
	s.session.Console.Say("serving %s; run %s", s.lease.Hostname, s.session.Ref())
	select {
	case <-ctx.Done():
	case _, alive := <-s.lease.Changes:
		if !alive {
			return cure.With(errors.New("the service that owns the namespace was killed; the task stays closed"),
				"Start that service again, and then the task")
		}
	}
	return nil
}
