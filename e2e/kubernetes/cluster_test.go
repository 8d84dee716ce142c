package kubernetes

import (
	"strings"
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
)

// TestCluster follows one cluster from before the chart's installation until after its removal.
// To run one part, use for example -run Cluster/installed/table.
func TestCluster(t *testing.T) {
	c := cluster.Start(t)
	t.Cleanup(func() {
		if t.Failed() {
			c.In(cluster.System).Describe()
		}
	})
	untouched := networkSetUp(c)

	t.Run("install", func(t *testing.T) { install(t, c.For(t)) })
	c.Install()
	c.AwaitAgent()
	t.Run("installed", func(t *testing.T) {
		for name, part := range sideBySide {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				part(t, c.For(t))
			})
		}
	})
	// Twenty Jobs at once take all the processor time of a small machine.
	t.Run("metrics", func(t *testing.T) { metrics(t, c.For(t)) })
	t.Run("failures", func(t *testing.T) { failures(t, c.For(t)) })
	t.Run("totals", func(t *testing.T) { metricsOutlastTheAgent(t, c.For(t)) })
	t.Run("uninstall", func(t *testing.T) { uninstall(t, c.For(t), untouched) })
}

// networkSetUp describes the node's CNI configuration and plugins.
func networkSetUp(c *cluster.Cluster) string {
	return c.OnNode("cd /etc/cni/net.d; stat -c '%n %a %u:%g' $(ls -A); cat *; ls -A /opt/cni/bin").Want(0).Stdout
}

// install shows that a pod which is made before the chart is installed waits, and then starts by itself, closed.
func install(t *testing.T, c *cluster.Cluster) {
	ns := c.NewNamespace("install", cluster.Restricted)
	allowed := c.Net.Web("early.example", nil)
	refused := c.Net.Web("too-early.example", nil)
	early := task{name: "early", script: "curl -sS http://" + refused.Addr + "/; curl -sS https://early.example/"}
	ns.Apply(c.Inject(early.job(), "--allow=early.example"))
	ns.Await("the pod to wait for the driver", func() bool { return strings.Contains(ns.Events(), "FailedMount") })
	c.Install()
	awaitCompletion(t, ns, "early")
	wantRequests(t, allowed, "GET early.example/")
	wantRequests(t, refused)
}

// uninstall shows that the chart leaves the node as it found it.
func uninstall(t *testing.T, c *cluster.Cluster, untouched string) {
	c.Await("all pods but the agent to go", func() bool {
		var pods struct{ Items []struct{} }
		return c.Get("/api/v1/pods", &pods) == nil && len(pods.Items) == 1
	})
	c.Shell("helm uninstall --namespace " + cluster.System + " " + cluster.Release).Want(0)
	c.Await("the agent to go", func() bool { return len(c.In(cluster.System).Pods("")) == 0 })
	now := networkSetUp(c)
	if now != untouched {
		t.Errorf("the node has\n%s\nand had\n%s", now, untouched)
	}
	c.Await("no link, address or mount of a pod to be left", func() bool {
		return c.OnNode(`ip -o link show master cni0; find /var/lib/cni/networks -name "[1f]*"; grep -e nsfs -e postern-node /proc/mounts`).Stdout == ""
	})

	ns := c.NewNamespace("uninstall", cluster.Restricted)
	c.Net.Web("afterwards.example", nil)
	ns.Apply(task{name: "plain", script: "curl -sS https://afterwards.example/"}.job())
	awaitLog(ns, ns.AwaitPod("plain", "made", func(cluster.Pod) bool { return true }).Metadata.Name, "hello from afterwards.example")
}
