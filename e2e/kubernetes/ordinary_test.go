package kubernetes

import (
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/kube"
)

const echoOverUDP = `python3 -c '
import socket
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.bind(("", 8125))
while True:
    data, client = s.recvfrom(100)
    s.sendto(b"echo of " + data, client)'`

// ordinary shows that a confined server does what any pod does.
func ordinary(t *testing.T, c *cluster.Cluster) {
	ns := c.NewNamespace("ordinary", cluster.Restricted)
	server := task{
		name:   "server",
		script: "echo it has started; " + echoOverUDP + " & httpd -p 127.0.0.1:8082 -h /tmp; " + serveText("served"),
		container: []string{
			"startupProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 300}",
			"readinessProbe: {tcpSocket: {port: 8081}, periodSeconds: 1, timeoutSeconds: 30}",
		},
	}
	ns.Apply(
		c.Inject(server.deployment()),
		service("server", "selector: {app: server}, ports: [{name: web, port: 80, targetPort: 8080}, {name: echo, port: 8125, protocol: UDP}]"),
		task{name: "client"}.pod(),
	)

	// Nothing listens on the port of the readiness probe yet.
	ns.Await("a failed probe", func() bool { return strings.Contains(ns.Events(), "Readiness probe failed") })
	pod := ns.Pods("app=server")[0]
	if pod.Ready() {
		t.Fatal("the pod is ready, although nothing listens")
	}
	name := pod.Metadata.Name
	ns.Exec(name, "task", "httpd -p 8081 -h /tmp").Want(0)
	pod = ns.AwaitReady(name)

	ns.AwaitReady("client")
	awaitOutput(ns, "client", "curl -sm5 http://server/", "served")
	awaitOutput(ns, "client", "printf ping | nc -4 -u -w1 server 8125", "echo of ping")
	ns.Exec("client", "task", "curl -sS http://["+pod.Addresses()[1]+"]:8080/").Want(0, "served")
	ns.Exec("client", "task", "curl -sSm30 http://"+pod.Status.PodIP+":8082/").Want(7)
	ns.Exec(name, "task", "curl -sS http://$(hostname):8080/").Want(0, "served")

	// These name no container, and must choose the task.
	ns.Kubectl("logs", name).Want(0, "it has started")
	ns.Kubectl("exec", name, "--", "cat", "/tmp/index.html").Want(0, "served")

	forward := c.Net.Host.Start(ns.KubectlCommand("port-forward", name, ":8082"))
	forward.Await("-> 8082")
	local := regexp.MustCompile(`127.0.0.1:\d+`).FindString(forward.Stdout.String())
	c.Shell("curl -sS http://"+local).Want(0, "served")

	eventsOf(t, ns, name).WantNoDenial(t)
}

// job shows that a Job is confined from its first init container, that it completes, and that its record outlives it.
func job(t *testing.T, c *cluster.Cluster) {
	ns := c.NewNamespace("job", cluster.Restricted)
	allowed := c.Net.Web("job.example", nil)
	refused := c.Net.Web("not-for-jobs.example", nil)
	const folder = "/var/lib/records"
	c.OnNode("mkdir -m 777 " + folder).Want(0)
	work := task{name: "build", script: "curl -sS https://job.example/task && ! curl -4 -sS https://not-for-jobs.example/", spec: []string{
		"volumes: [{name: records, persistentVolumeClaim: {claimName: records}}]",
		"initContainers:",
		"- name: first",
		"  image: " + cluster.Tools,
		"  securityContext: " + unprivileged,
		"  " + shellCommand("curl -sS http://"+refused.Addr+"/; curl -sS https://job.example/init"),
	}}
	const size = "accessModes: [ReadWriteMany], "
	ns.Apply(
		"apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: records}\nspec: {"+size+
			"capacity: {storage: 1Gi}, hostPath: {path: "+folder+"}, claimRef: {namespace: job, name: records}}",
		"apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: records}\nspec: {"+size+"resources: {requests: {storage: 1Gi}}}",
		c.Inject(work.job(), "--allow=job.example", "--record-volume=records"),
	)
	pod := awaitCompletion(t, ns, "build")
	wantRequests(t, allowed, "GET job.example/init", "GET job.example/task")
	wantRequests(t, refused)
	printed := eventsOf(t, ns, pod.Metadata.Name)
	printed.Want(t, event.Event{Verdict: event.Deny, Reason: event.DirectIP})
	// The resolver tried the name under each of the pod's search domains first.
	denials := printed.Like(event.Event{Verdict: event.Deny, Reason: event.NotAllowed})
	for _, e := range denials {
		if e.Host != "not-for-jobs.example" {
			t.Errorf("recorded %+v", e)
		}
	}
	if denials.Sum().Count != 1 {
		t.Errorf("one refused name gave the denials %+v", denials)
	}

	ns.Remove("job/build", "build")
	record := strings.TrimSpace(c.OnNode("dirname $(find " + folder + " -name events.jsonl)").Want(0).Stdout)
	c.OnNode("$POSTERN verify " + record).Want(0)
	stored := testnet.ReadEvents(t, c.NodePath(record))
	if stored.Sum() != printed.Sum() {
		t.Errorf("the volume has %+v, and the log of %s had %+v", stored, kube.Gateway, printed)
	}
}

func wantRequests(t *testing.T, site *testnet.Site, want ...string) {
	t.Helper()
	got := site.Requests()
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("the server saw %q, want %q", got, want)
	}
}
