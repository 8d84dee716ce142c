package supervisor

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
)

// UntilSignalled returns a context that ends when Postern is asked to stop.
func UntilSignalled() (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // a closed stderr is no reason to die
	signals := []os.Signal{unix.SIGTERM}
	// What nohup and the like set to be ignored stays so.
	signals = append(signals, slices.DeleteFunc([]os.Signal{unix.SIGHUP, unix.SIGINT}, signal.Ignored)...)
	return signal.NotifyContext(context.Background(), signals...)
}

// serveLease serves a keeper's namespace with the addresses that its task already knows.
func (s *Session) serveLease(lease *keeper.Lease, ns Namespace) (gateway *Gateway, err error) {
	if s.Pool, err = dnsguard.NewPool(s.Policy.Network.SyntheticRange); err != nil {
		return nil, err
	}
	if err := s.Pool.Remember(lease.Addresses); err != nil {
		return nil, cure.With(err, "Restart the container")
	}
	ns.Sockets = lease.Sockets
	return s.Serve(ns), nil
}

// say prints a notice, which may hold names from a container.
func (s *Session) say(format string, args ...any) {
	fmt.Fprintln(s.chatter(), "postern:", safetext.Escape(fmt.Sprintf(format, args...)))
}

// containerLayers are those that attach and sidecar share. links is the detail of that layer.
func containerLayers(lease *keeper.Lease, links string) []record.Layer {
	families := "IPv4 and IPv6"
	if len(lease.Sockets.Proxy) == 1 {
		families = "IPv4; IPv6 is off in the container"
	}
	return []record.Layer{
		{Name: "network", Enforced: true, Detail: "Postern's: " + links},
		{Name: "rules", Enforced: lease.Sockets.Rules > 0, Detail: fmt.Sprintf("%d nftables rules read back (%s)", lease.Sockets.Rules, families)},
		{Name: "filesystem", Detail: "the engine's, as are the environment and the system call filter"},
	}
}

// reportUnapplied warns, even under --quiet, of what the policy asks for and only a box can give.
func (s *Session) reportUnapplied() []record.Layer {
	var layers []record.Layer
	files, variables := s.Policy.Filesystem, s.Policy.Environment
	for _, part := range []struct {
		key     string
		entries int
	}{
		{"filesystem", len(files.Read) + len(files.Write) + len(files.Hide) + len(files.Keep)},
		{"environment", len(variables.Pass) + len(variables.Set)},
	} {
		if part.entries > 0 {
			detail := "the policy's " + part.key + " section is not applied: that is up to the engine"
			fmt.Fprintln(s.Stderr, "postern: warning:", detail)
			layers = append(layers, record.Layer{Name: "policy", Detail: detail})
		}
	}
	return layers
}
