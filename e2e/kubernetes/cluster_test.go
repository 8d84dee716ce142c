package kubernetes

import (
	"strings"
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/internal/kube"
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

	// A stage that fails may leave the node broken, and each later one would wait in vain.
	stage := func(name string, run func(*testing.T, *cluster.Cluster)) {
		if !t.Run(name, func(t *testing.T) { run(t, c.For(t)) }) {
			t.FailNow()
		}
	}
	stage("install", install)
	c.Install()
	c.AwaitAgent()
	stage("installed", installed)
	// Twenty Jobs at once take all the processor time of a small machine.
	stage("metrics", metrics)
	stage("failures", failures)
	stage("totals", metricsOutlastTheAgent)
	stage("uninstall", func(t *testing.T, c *cluster.Cluster) { uninstall(t, c, untouched) })
}

func installed(t *testing.T, c *cluster.Cluster) {
	for name, part := range sideBySide {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			part(t, c.For(t))
		})
	}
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

// uninstall shows that the chart stays while a pod needs it, and then leaves the node as it found it.
func uninstall(t *testing.T, c *cluster.Cluster, untouched string) {
	const helmUninstall = "helm uninstall --namespace " + cluster.System + " " + cluster.Release
	ns := c.NewNamespace("uninstall", cluster.Restricted)
	ns.Apply(c.Inject(task{name: "last", script: "sleep inf"}.pod()))
	ns.AwaitPod("last", "on the node", func(cluster.Pod) bool { return strings.Contains(ns.Events(), "Scheduled") })
	c.Await("the earlier stages' pods to go", func() bool {
		var pods struct{ Items []struct{} }
		return c.Get("/api/v1/pods", &pods) == nil && len(pods.Items) == 2
	})
	said := c.Shell(helmUninstall).Want(1).Stderr
	if !strings.Contains(said, "would lose their network: uninstall/last") {
		t.Errorf("Helm does not name the pod:\n%s", said)
	}
	ns.Kubectl("delete", "pod/last", "--wait=false").Want(0)
	c.Shell(helmUninstall).Want(0)
	c.Await("the agent to go", func() bool { return len(c.In(cluster.System).Pods("")) == 0 })
	now := networkSetUp(c)
	if now != untouched {
		t.Errorf("the node has\n%s\nand had\n%s", now, untouched)
	}
	c.Await("no link, address or mount of a pod to be left", func() bool {
		return c.OnNode(`ip -o link show master cni0; find /var/lib/cni/networks -name "[1f]*"; grep -e nsfs -e postern-node /proc/mounts`).Stdout == ""
	})

	c.Net.Web("afterwards.example", nil)
	plain := task{name: "plain", script: "curl -sS https://afterwards.example/"}
	ns.Apply(plain.job())
	labelled := c.NewNamespace("still-labelled", kube.InjectLabel+"=enabled")
	said = labelled.Send(plain.pod(), "create", "--dry-run=server").Want(1).Stderr
	if !strings.Contains(said, "remove the label") {
		t.Errorf("a labelled namespace refuses an open pod with:\n%s", said)
	}
	awaitLog(ns, ns.AwaitPod("plain", "made", func(cluster.Pod) bool { return true }).Metadata.Name, "hello from afterwards.example")
}
