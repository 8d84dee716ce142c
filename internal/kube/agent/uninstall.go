package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/kube/apiserver"
	"github.com/postern/postern/internal/kube/node"
)

// removalTime is how long after its DaemonSet the chart's CSIDriver may go. Helm deletes that last.
const removalTime = 5 * time.Second

// removal tells an uninstall from a restart or an upgrade, which end the agent with the
// same signal. Only an uninstall deletes the CSIDriver. In doubt the plugin stays.
type removal struct {
	api        *apiserver.Client
	driverGone atomic.Bool
}

func (r *removal) follow(ctx context.Context, complain complaint) {
	var retry backoff
	for {
		err := r.api.WatchDriver(ctx, func(exists bool) { r.driverGone.Store(!exists) })
		if ctx.Err() != nil {
			return
		}
		complain(err)
		if !sleep(ctx, retry.next(err, retryInterval)) {
			return
		}
	}
}

func (r *removal) underWay() bool { return r.driverGone.Load() }

func (r *removal) await() {
	for start := time.Now(); !r.underWay() && time.Since(start) < removalTime; {
		time.Sleep(removalTime / 100)
	}
}

// uninstall leaves the node as it was, but for the notes of pods that still exist. Those stay closed.
func (a *agent) uninstall() error {
	if err := a.installer.remove(); err != nil {
		return err
	}
	a.Log("the chart is uninstalled, so the plugin is removed from the node")
	// No plugin will release these. Their links would go on claiming addresses that the main CNI gives out again.
	releaseErr := a.Folder.ReleaseSandboxes(func(node.Sandbox) bool { return true })
	pods, err := a.Folder.Pods()
	for _, pod := range pods {
		a.Log(fmt.Sprintf("the pod %s/%s has no network from now on", pod.Namespace, pod.Name))
	}
	if err != nil || releaseErr != nil || len(pods) > 0 {
		return errors.Join(releaseErr, err)
	}
	return os.RemoveAll(a.Folder.Path())
}
