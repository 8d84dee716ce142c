package supervisor

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern/postern/internal/container/compose"
	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
)

// Volumes are the folders that a sidecar's gateway shares.
type Volumes struct {
	// Link is shared with the service that owns the namespace, and with no other.
	Link string
	// Handout is shared with the task, which must see it at the same path.
	Handout string
}

// Sidecar serves the namespace that another service keeps, until ctx ends or
// that service does. It returns like Run.
func Sidecar(ctx context.Context, options Options, volumes Volumes) (int, error) {
	ports, err := publish.ListenEverywhere(options.Policy.Network.Publish)
	if err != nil {
		return StatusFailed, err
	}
	defer ports.Close()
	lease, err := keeper.BorrowSidecar(ctx, volumes.Link)
	if err != nil {
		return StatusFailed, err
	}
	defer lease.Close()
	s, err := Begin(options, record.ModeSidecar, []string{lease.Hostname})
	if err != nil {
		return StatusFailed, err
	}
	return s.End(0, s.serveSidecar(ctx, lease, ports, volumes.Handout))
}

func (s *Session) serveSidecar(ctx context.Context, lease *keeper.Lease, ports *publish.Ports, handoutDir string) error {
	handout, err := s.Inspection.Handout(handoutDir)
	if err != nil {
		return err
	}
	if err := compose.WriteHandout(handoutDir, handout.Files, handout.Env); err != nil {
		return err
	}
	layers := append(containerLayers(lease, "no link but lo, from before the task started"), s.reportUnapplied()...)
	if len(s.Policy.Network.HostPorts) > 0 {
		const detail = "host_ports lead to the gateway's own localhost, which is the host's only with `network_mode: host`"
		s.say("%s", detail)
		layers = append(layers, record.Layer{Name: "host ports", Enforced: true, Detail: detail})
	}
	if err := errors.Join(s.Enforce(layers), s.Record.Update(func(run *record.Run) { run.Container.Name = lease.Hostname })); err != nil {
		return err
	}
	gateway, err := s.serveLease(lease, Namespace{Hostname: lease.Hostname, Search: lease.Search, Resolve: compose.Siblings})
	if err != nil {
		return err
	}
	defer gateway.Close()
	ports.Serve(lease.Sockets.Dial)
	health, err := compose.AnnounceHealth()
	if err != nil {
		return fmt.Errorf("open the health check's socket: %w", err)
	}
	defer health.Close()
	s.say("serving %s; run %s", lease.Hostname, s.Ref())
	select {
	case <-ctx.Done():
	case <-s.Failed():
	case _, alive := <-lease.Changes:
		if !alive {
			s.Fail(cure.With(errors.New("the service that owns the namespace was killed; the task stays closed"),
				"Start that service again, and then the task"))
		}
	}
	return nil
}
