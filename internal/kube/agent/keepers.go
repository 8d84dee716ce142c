package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/kube/node"
)

// keepPods runs a keeper for each closed sandbox, until ctx ends.
func (a *agent) keepPods(ctx context.Context) error {
	running := keepers{keep: a.keepSandbox, stops: make(map[node.Sandbox]func())}
	defer running.match(ctx, nil)
	complain := a.newComplaint()
	return onEachChange(ctx, a.Folder.SandboxesDir(), func() {
		sandboxes, err := a.Folder.Sandboxes()
		// The node's first pod gives it a new address, that of the bridge, which no gateway may miss.
		err = errors.Join(err, a.cluster.announce())
		complain(err)
		if err == nil {
			running.match(ctx, sandboxes)
		}
	})
}

func (a *agent) keepSandbox(ctx context.Context, sandbox node.Sandbox) {
	complain := a.newComplaint()
	for {
		err := a.keepOnce(ctx, sandbox)
		// A sandbox that is being released fails here too, but is gone before the next try.
		if !sleep(ctx, retryInterval) {
			return
		}
		complain(err)
	}
}

func (a *agent) keepOnce(ctx context.Context, sandbox node.Sandbox) error {
	pod, err := a.Folder.Pod(sandbox.Pod)
	if err != nil {
		return err
	}
	if err := a.cluster.await(ctx); err != nil {
		return err
	}
	err = keeper.KeepPod(ctx, keeper.Pod{
		Dir:      a.Folder.SandboxDir(sandbox.ID),
		LinkDir:  a.Folder.LinkDir(pod.UID),
		Identity: keeper.Identity(pod.Pod),
		Cluster:  a.cluster.feed,
	})
	if err != nil {
		return fmt.Errorf("the pod %s/%s has no network: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// keepers are the goroutines that keep sandboxes. One goroutine owns it.
type keepers struct {
	keep func(context.Context, node.Sandbox)
	// stops has a function for each goroutine that ends it and waits for it.
	stops map[node.Sandbox]func()
}

// match stops keepers before it starts any, because a pod's old and new sandbox have the same socket file.
func (k keepers) match(ctx context.Context, sandboxes []node.Sandbox) {
	for sandbox, stop := range k.stops {
		if !slices.Contains(sandboxes, sandbox) {
			stop()
			delete(k.stops, sandbox)
		}
	}
	for _, sandbox := range sandboxes {
		if k.stops[sandbox] == nil {
			k.stops[sandbox] = k.start(ctx, sandbox)
		}
	}
}

func (k keepers) start(ctx context.Context, sandbox node.Sandbox) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		k.keep(ctx, sandbox)
	}()
	return func() {
		cancel()
		<-ended
	}
}
