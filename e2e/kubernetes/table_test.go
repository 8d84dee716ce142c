package kubernetes

import (
	"slices"
	"testing"

	"github.com/postern/postern/e2e/cases"
	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// table holds a restricted pod, and then a root task with NET_RAW, to the cases of `postern run`.
func table(t *testing.T, c *cluster.Cluster) {
	world := cases.NewWorld(c.Net)
	restricted := c.NewNamespace("table-restricted", cluster.Restricted)
	restricted.Apply(c.Inject(task{name: "table"}.pod(), policyFlag(restricted, cases.PolicyWithoutHost)))
	root := c.NewNamespace("table-root")
	root.Apply(c.Inject(task{name: "table", root: true}.pod(), policyFlag(root, cases.PolicyWithoutHost)))

	for _, ns := range []*cluster.Namespace{restricted, root} {
		world.Follow(ns.AwaitReady("table").Addresses()...)
		read := func() testnet.Events { return eventsOf(t, ns, "table") }
		for _, each := range slices.Concat(cases.Passes, cases.Refusals) {
			if each.NeedsHost {
				continue
			}
			each.Event.Process = event.Process{} // A gateway does not see the task's processes.
			earlier := read()
			result := ns.Exec("table", "task", each.Script)
			events := each.AwaitEvents(read, earlier)
			t.Run(ns.Name+": "+each.Name, func(t *testing.T) { world.Check(t, each, result.Stdout+result.Stderr, events) })
		}
	}
}
