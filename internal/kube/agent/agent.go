// Package agent is the process that runs on each node of a cluster.
//
// It keeps the CNI plugin installed, is the link volume's driver, keeps the sockets
// of each confined pod, and adds up their counts. It reads no policy and no Secret.
// All that it knows is in the node's folder, so it can be killed at any time.
package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/kube/apiserver"
	"github.com/postern/postern/internal/kube/cni"
	"github.com/postern/postern/internal/kube/csi"
	"github.com/postern/postern/internal/kube/fleet"
	"github.com/postern/postern/internal/kube/node"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/flock"
	"github.com/postern/postern/internal/version"
)

// retryInterval is how soon the agent repeats what has failed.
const retryInterval = 2 * time.Second

// Config has the agent's flags. Each folder has the same path on the node.
type Config struct {
	cni.Installation
	// Node is the node's name.
	Node       string
	KubeletDir string
	// Listen is the address for metrics and probes.
	Listen string
	Ranges Ranges
	// Log is told of what the agent does, and of problems that it carries on after.
	Log func(line string)
}

// Ranges are what the operator says about the cluster's addresses.
type Ranges struct {
	// Services and Pods take the place of the API server's answers.
	Services, Pods []netip.Prefix
	// Nodes add to this node's own addresses.
	Nodes []netip.Prefix
}

type agent struct {
	Config
	installer *installer
	cluster   *cluster
	removal   *removal
	driver    *csi.Driver
	totals    *fleet.Totals
}

// Run serves the node until ctx ends. If the chart is being uninstalled, it then undoes the installation.
func Run(ctx context.Context, config Config) error {
	a, err := newAgent(config)
	if err != nil {
		return err
	}
	unlock, err := flock.Try(string(a.Folder))
	if errors.Is(err, flock.ErrBusy) {
		return cure.With(errors.New("another agent runs on this node"), "Install the chart only once in a cluster")
	}
	if err != nil {
		return err
	}
	defer unlock()
	uninstalled, err := a.serve(ctx)
	if err != nil || !uninstalled {
		return err
	}
	return a.Folder.RemoveIfUnused()
}

func newAgent(config Config) (*agent, error) {
	api, err := apiserver.InCluster()
	if err != nil {
		return nil, err
	}
	if err := config.Folder.Make(); err != nil {
		return nil, err
	}
	a := &agent{
		Config:    config,
		installer: &installer{Installation: config.Installation},
		cluster:   newCluster(api, config),
		removal:   &removal{api: api},
	}
	a.driver = &csi.Driver{Node: config.Node, Publish: a.publish, Unpublish: a.unpublish, Warn: a.warn}
	return a, nil
}

// serve goes on after stop has ended, until it is clear that this is no uninstall, or that is done.
func (a *agent) serve(stop context.Context) (uninstalled bool, err error) {
	a.totals, err = fleet.Open(fleet.Config{StateDir: a.Folder.Path("metrics"), Links: a.links, Version: version.String(), Warn: a.warn})
	if err != nil {
		return false, err
	}
	listener, err := net.Listen("tcp", a.Listen)
	if err != nil {
		return false, cure.With(fmt.Errorf("cannot serve metrics: %w", err),
			"Give a port that is free on the nodes as the chart's value agent.port")
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return a.serveHTTP(ctx, listener) })
	parts.Go(func() error { return a.driver.Serve(ctx, filepath.Join(a.KubeletDir, "plugins_registry")) })
	parts.Go(func() error { return a.installer.run(ctx, a.newComplaint()) })
	parts.Go(func() error { return a.keepPods(ctx) })
	for _, run := range []func(){
		func() { a.cluster.follow(ctx, a.newComplaint()) },
		func() { a.removal.follow(ctx, a.newComplaint()) },
		func() { a.totals.Run(ctx) },
	} {
		parts.Go(func() error {
			run()
			return nil
		})
	}
	a.Log(fmt.Sprintf("the agent %s serves the node %s", version.String(), a.Node))
	select {
	case <-stop.Done():
		uninstalled = waitFor(a.removal.driverGone.Load, removalTime)
	case <-ctx.Done():
	}
	if uninstalled {
		err = a.uninstall()
	}
	cancel()
	return uninstalled, errors.Join(err, parts.Wait())
}

// publish returns once the runtime is sure to call the plugin for this pod.
func (a *agent) publish(ctx context.Context, pod node.Pod) error {
	if err := a.installer.await(ctx); err != nil {
		return err
	}
	return a.Folder.AddPod(pod)
}

// unpublish also removes a pod whose note is missing or damaged, which could otherwise never end.
func (a *agent) unpublish(uid, target string) error {
	pod, err := a.Folder.Pod(uid)
	if err == nil && pod.Target != target { // It is a second volume, which AddPod has refused.
		return nil
	}
	if err == nil {
		a.totals.Retire(a.linkOf(pod))
	}
	return a.Folder.RemovePod(uid)
}

func (a *agent) links() []fleet.Link {
	pods, _ := a.Folder.Pods() // keepPods tells of a pod that cannot be read.
	var links []fleet.Link
	for _, pod := range pods {
		links = append(links, a.linkOf(pod))
	}
	return links
}

func (a *agent) linkOf(pod node.Pod) fleet.Link {
	return fleet.Link{Pod: pod.Pod, Dir: a.Folder.LinkDir(pod.UID)}
}

func (a *agent) warn(err error) { a.Log(cure.Explain(err)) }

// complaint is given each outcome of a step that is repeated, and logs a problem once for as long as it lasts.
type complaint func(error)

func (a *agent) newComplaint() complaint {
	var last string
	return func(err error) {
		if err == nil {
			last = ""
		} else if err.Error() != last {
			last = err.Error()
			a.warn(err)
		}
	}
}

// sleep reports whether the time has passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
