package kubernetes

import (
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

const apiService = "kubernetes.default.svc.cluster.local"

// names shows what a pod reaches inside the cluster.
func names(t *testing.T, c *cluster.Cluster) {
	ns := c.NewNamespace("names", cluster.Restricted)
	c.Net.Web("audited.example", nil)
	c.Net.Name("node.example", testnet.HostAddr.String())
	node := new(testnet.Site)
	c.Net.Serve(c.Net.Host.Listen(":7100"), nil, node)
	ns.Apply(
		task{name: "server", script: serveText("served")}.pod(),
		service("web", "selector: {app: server}, ports: [{port: 80, targetPort: 8080}]"),
		service("other", "selector: {app: server}, ports: [{port: 80, targetPort: 8080}]"),
		service("headless", "selector: {app: server}, clusterIP: None"),
		service("to-api", "type: ExternalName, externalName: "+apiService),
		service("to-node", "type: ExternalName, externalName: node.example"),
		c.Inject(task{name: "exact"}.pod(), "--allow=web.names.svc.cluster.local", "--allow="+apiService),
		c.Inject(task{name: "wildcard"}.pod(), "--allow=*.svc.cluster.local", "--allow=*.svc.cluster.local:8080", "--allow=*.svc.cluster.local:7100",
			"--allow=10.96.0.0/30", "--allow=192.0.0.0/4:6443", "--allow=192.0.0.0/4:7100"), // These hold the API server and the node.
		c.Inject(task{name: "audit"}.pod(), "--audit"),
	)
	for _, pod := range []string{"server", "exact", "wildcard", "audit"} {
		ns.AwaitReady(pod)
	}
	awaitOutput(ns, "server", "curl -sm5 http://web/ http://other/ http://headless:8080/ | grep -c served", "3")

	for _, pod := range []string{"exact", "wildcard"} {
		ns.Exec(pod, "task", "for host in web web.names web.names.svc web.names.svc.cluster.local; do curl -sS http://$host/; done").
			Want(0, "served\nserved\nserved\nserved\n")
	}
	eventsOf(t, ns, "exact").WantNoDenial(t)
	eventsOf(t, ns, "wildcard").WantNoDenial(t)
	ns.Exec("exact", "task", "curl -sS http://other/").Want(6)
	ns.Exec("exact", "task", "curl -sS http://"+ns.Pod("server").Status.PodIP+":8080/").Want(0, "[direct_ip]")
	ns.Exec("wildcard", "task", "curl -sS http://headless:8080/").Want(0, "served")
	ns.Exec("wildcard", "task", "curl -sS https://audited.example/").Want(6)
	ns.Exec("audit", "task", "curl -sS http://web/").Want(0, "web.names.svc.cluster.local", "[private_address]")
	ns.Exec("audit", "task", "curl -sS https://audited.example/").Want(0, "hello from audited.example")

	// Only a rule that names the API server leads there.
	ns.Exec("exact", "task", "curl -sSk https://kubernetes.default.svc/version").Want(0, "gitVersion")
	for _, pod := range []string{"wildcard", "audit"} {
		ns.Exec(pod, "task", `for host in kubernetes.default.svc to-api $KUBERNETES_SERVICE_HOST `+testnet.HostAddr.String()+`:6443; do
				curl -sSk https://$host/version
			done
			curl -sS http://to-node:7100/; echo all tried`).Want(0, "all tried").Without("gitVersion")
	}
	awaitEvent(t, ns, "wildcard", event.Event{Verdict: event.Deny, Host: "to-api.names.svc.cluster.local", Reason: event.PrivateAddress})
	awaitEvent(t, ns, "wildcard", event.Event{Verdict: event.Deny, Host: "to-node.names.svc.cluster.local", Reason: event.PrivateAddress})
	wantRequests(t, node)
}
