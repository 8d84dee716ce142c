// Package pod is the tier of `postern kube gateway`. It serves a Kubernetes pod from
// inside, as its first container, with sockets that it borrows from the node agent.
//
// The task shares the gateway's network namespace, its /etc/hosts and its /etc/resolv.conf,
// and a root task can take its uid. So the gateway trusts only the volumes that no task mounts.
package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/cluster"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/fleet"
	"github.com/postern/postern/internal/kube/taskenv"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/tier"
)

// site is the pod's namespace.
type site struct {
	session   *session.Session
	lease     *keeper.PodLease
	state     *state
	mounted   mounted
	configMap *configMap // nil if the policy is in none
	cluster   *cluster.Network
	addresses *os.File
	hostname  string
	layers    []record.Layer
}

// Serve serves the pod until ctx ends, and writes its events to out. It fills in the policy and the folders
// of options. It returns the status to exit with and, if Postern itself failed, the cause.
func Serve(ctx context.Context, options session.Options, flags policy.Flags, out io.Writer) (int, error) {
	// No keeper would come for a pod that the plugin has not closed.
	if err := checkNoLink(); err != nil {
		return session.StatusFailed, err
	}
	options.Ending = ctx.Done()
	options.Workspace = "/"
	console := session.NewConsole(options)
	pod := &site{state: &state{dir: kube.StateDir}}
	pod.mounted = findMounted(flags, pod.state)
	var err error
	options.Policy, pod.configMap, err = pod.mounted.load()
	if err != nil {
		return session.StatusFailed, err
	}
	options.Dirs, err = pod.state.settle()
	if err != nil {
		return session.StatusFailed, err
	}
	variables := taskenv.Variables(options.Policy)
	if err := checkOwnVariables(os.Getenv(kube.OwnEnvVariable), variables); err != nil {
		return session.StatusFailed, err
	}
	options.Policy, err = useSecrets(options.Policy, kube.SecretsDir, console)
	if err != nil {
		return session.StatusFailed, err
	}
	pod.lease, err = keeper.BorrowPod(ctx, kube.LinkDir)
	if err != nil && ctx.Err() != nil {
		return 0, nil // The pod was deleted while it waited for the node agent.
	}
	if err != nil {
		return session.StatusFailed, err
	}
	defer pod.lease.Close()
	status, err := pod.run(ctx, options, variables, out)
	return status, withPodCure(err)
}

// run is Serve once the lease is there.
func (s *site) run(ctx context.Context, options session.Options, variables map[string]string, out io.Writer) (int, error) {
	identity := kube.Pod(s.lease.Pod)
	options.Stderr = rewordFor(identity, options.Stderr)
	records, err := s.state.placeRecords(kube.RecordsDir, identity)
	if err != nil {
		return session.StatusFailed, err
	}
	options.Pod, err = s.recall()
	if err != nil {
		return session.StatusFailed, err
	}
	defer s.addresses.Close()
	name := identity.Namespace + "/" + identity.Name
	s.session, err = session.Begin(options, record.ModePod, []string{name})
	if err != nil {
		return session.StatusFailed, err
	}
	s.session.Record.CopyEventsTo(out)
	s.session.Record.Stage(func(run *record.Run) { run.Container = record.Container{ID: identity.UID, Name: name} })
	counter := fleet.StartCounting(fleet.PodConfig{Records: records, StateDir: kube.StateDir, LinkDir: kube.LinkDir, Warn: s.warn})
	defer counter.Stop()
	if err := s.prepare(ctx, options.Policy, variables); err != nil {
		return s.session.End(session.StatusFailed, err)
	}
	defer s.state.followBudgets(s.session.Inspection.Spending, s.warn)()
	return s.session.End(0, s.session.Serve(s.session.UntilStopping(ctx), s))
}

func (s *site) warn(err error) {
	s.session.Console.Warn("%s", strings.ReplaceAll(cure.Explain(err), "\n", ". "))
}

// recall reads what must be the same for each of the pod's gateways. The first one makes it.
func (s *site) recall() (*session.Pod, error) {
	resolvConf, err := s.state.resolvConf("/etc/resolv.conf")
	if err != nil {
		return nil, err
	}
	s.cluster, err = cluster.New(resolvConf, s.lease.Sockets.DialOutside, s.ranges)
	if err != nil {
		return nil, err
	}
	key, err := s.state.authorityKey()
	if err != nil {
		return nil, err
	}
	s.hostname, err = os.Hostname()
	if err != nil {
		return nil, err
	}
	s.addresses, err = s.state.openAddresses()
	return &session.Pod{Cluster: s.cluster, AuthorityKey: key, Keep: s.state.keepChange}, err
}

func (s *site) ranges(addr netip.Addr) (reachable, guarded bool) {
	return s.lease.Cluster().Place(addr)
}

// prepare does what must come before the first of the task's connections is served.
func (s *site) prepare(ctx context.Context, p policy.Policy, variables map[string]string) error {
	if err := writeHandout(kube.HandoutDir, s.session, p, variables); err != nil {
		return err
	}
	if err := s.state.resume(ctx, s.session); err != nil {
		return err
	}
	p.Environment.Set = nil // The injector has applied that.
	s.layers = slices.Concat(
		tier.ContainerLayers(s.lease.Lease, "no link but lo, from before the first container started"),
		tier.WarnOfUnapplied(s.session.Console, p))
	return nil
}

func (s *site) Layers() ([]record.Layer, error) { return s.layers, checkNoLink() }

func (s *site) Network() session.Network {
	return session.Network{
		Network: gateway.Network{
			Sockets:        gateway.SocketsOf(s.lease.Sockets),
			Hostname:       s.hostname,
			Search:         s.cluster.Search,
			KnownAddresses: s.addresses,
		},
		Published:       new(publish.Ports),
		IsOpenToCluster: true,
	}
}

func (s *site) Attend(ctx context.Context) error {
	if err := checkDiverted(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	if s.configMap != nil {
		if err := s.mounted.keep(s.configMap); err != nil {
			return fmt.Errorf("store the policy: %w", err)
		}
		go s.warnOfNewPolicy(ctx)
	}
	go s.lease.RelayInbound(ctx, s.warn)
	health, err := announceHealth(kube.StateDir)
	if err != nil {
		return fmt.Errorf("open the health check's socket: %w", err)
	}
	defer health.Close()
	s.session.Console.Say("serving %s/%s; run %s", s.lease.Pod.Namespace, s.lease.Pod.Name, s.session.Ref())
	<-ctx.Done()
	return nil
}

func (s *site) warnOfNewPolicy(ctx context.Context) {
	if s.mounted.awaitChange(ctx, s.configMap) {
		s.warn(cure.With(errors.New("the policy's ConfigMap has changed, but a pod keeps the policy that it started with"),
			"Replace the pod, as `kubectl rollout restart` does"))
	}
}
