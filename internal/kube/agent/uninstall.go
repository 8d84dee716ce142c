package agent

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/kube/apiserver"
	"github.com/postern/postern/internal/kube/node"
	"github.com/postern/postern/internal/sys/cure"
)

// The DaemonSet's grace period must be longer than these two together.
const (
	// removalTime is how long after its DaemonSet the chart's CSIDriver may go. Helm deletes that last.
	removalTime = 5 * time.Second
	// drainTime is for pods that were deleted just before the chart. The kubelet needs the driver to finish that.
	drainTime = time.Minute
)

// removal tells an uninstall from a restart or an upgrade, which end the agent with the
// same signal. Only an uninstall deletes the CSIDriver. In doubt the plugin stays.
type removal struct {
	api        *apiserver.Client
	driverGone atomic.Bool
}

func (r *removal) follow(ctx context.Context, complain complaint) {
	var retry backoff
	for {
		start := time.Now()
		err := r.api.WatchDriver(ctx, func(exists bool) { r.driverGone.Store(!exists) })
		if ctx.Err() != nil {
			return
		}
		complain(err)
		// The pause counts from the start, so a watch that the server ends in its time is renewed with no gap.
		if !sleep(ctx, retry.next(err, retryInterval)-time.Since(start)) {
			return
		}
	}
}

// uninstall takes the plugin off the node. The pods that are left stay closed.
func (a *agent) uninstall() error {
	if err := a.installer.remove(); err != nil {
		return err
	}
	a.Log("the chart is uninstalled, so the plugin is removed from the node")
	// No plugin will release these. Their links would go on claiming addresses that the main CNI gives out again.
	err := a.Folder.ReleaseSandboxes(func(node.Sandbox) bool { return true })
	waitFor(func() bool { return len(a.links()) == 0 }, drainTime)
	for _, link := range a.links() {
		a.warn(cure.With(fmt.Errorf("the pod %s/%s is left with no network", link.Pod.Namespace, link.Pod.Name), "Delete it with --force"))
	}
	return err
}

// waitFor reports whether a condition has come true within the limit.
func waitFor(condition func() bool, limit time.Duration) bool {
	for start := time.Now(); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}
