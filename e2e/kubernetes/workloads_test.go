package kubernetes

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/kube"
)

// What a container may do, as its securityContext.
const (
	unprivileged = `{runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`
	rootWithRaw  = `{runAsUser: 0, capabilities: {add: [NET_RAW]}}`
)

// task is a pod with one container, "task", of the image cluster.Tools.
type task struct {
	name string
	// script is what it runs. Without one, it idles.
	script string
	root   bool
	// container and spec are more fields of each, as lines of YAML.
	container, spec []string
}

func (w task) pod() string {
	return "apiVersion: v1\nkind: Pod\n" + w.template("")
}

func (w task) job() string {
	w.spec = append(w.spec, "restartPolicy: Never")
	return fmt.Sprintf("apiVersion: batch/v1\nkind: Job\nmetadata: {name: %s}\nspec:\n  backoffLimit: 0\n  template:\n%s", w.name, w.template("    "))
}

func (w task) deployment() string {
	return fmt.Sprintf("apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: %s}\nspec:\n  selector: {matchLabels: {app: %[1]s}}\n  template:\n%s",
		w.name, w.template("    "))
}

func (w task) template(indent string) string {
	rights := unprivileged
	if w.root {
		rights = rootWithRaw
	}
	lines := []string{
		fmt.Sprintf("metadata: {name: %s, labels: {app: %[1]s}}", w.name),
		"spec:",
		"  terminationGracePeriodSeconds: 1",
		"  securityContext:",
		"    seccompProfile: {type: RuntimeDefault}",
		`    sysctls: [{name: net.ipv4.ping_group_range, value: "0 65535"}, {name: net.ipv4.ip_unprivileged_port_start, value: "0"}]`,
		"  containers:",
		"  - name: task",
		"    image: " + cluster.Tools,
		"    securityContext: " + rights,
	}
	if w.script != "" {
		lines = append(lines, "    "+shellCommand(w.script))
	}
	for _, line := range w.container {
		lines = append(lines, "    "+line)
	}
	for _, line := range w.spec {
		lines = append(lines, "  "+line)
	}
	return indent + strings.Join(lines, "\n"+indent) + "\n"
}

// shellCommand returns the field of a container that runs a script.
func shellCommand(script string) string { return fmt.Sprintf("command: [sh, -c, %q]", script) }

// service returns a Service with these fields in its spec.
func service(name, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

// serveText is a script that serves a text over HTTP on port 8080.
func serveText(text string) string {
	return "echo " + text + " >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"
}

// policyFlag writes a policy file, and returns the flag that names it.
func policyFlag(ns *cluster.Namespace, policy string) string {
	return "--policy=" + ns.Net.Write(ns.Name+".yaml", policy)
}

// eventsOf returns what a pod's gateway has printed. Its other lines are notices from stderr.
func eventsOf(t *testing.T, ns *cluster.Namespace, pod string) testnet.Events {
	t.Helper()
	var events testnet.Events
	for line := range strings.Lines(ns.Logs(pod, kube.Gateway)) {
		if strings.HasPrefix(line, "{") && strings.HasSuffix(line, "\n") {
			var e event.Event
			testnet.Must(t, json.Unmarshal([]byte(line), &e))
			events = append(events, e)
		}
	}
	return events
}

func awaitEvent(t *testing.T, ns *cluster.Namespace, pod string, want event.Event) {
	t.Helper()
	ns.Await(fmt.Sprintf("an event like %+v", want), func() bool { return len(eventsOf(t, ns, pod).Like(want)) > 0 })
}

// awaitOutput repeats a script in a pod's task until it prints text.
func awaitOutput(ns *cluster.Namespace, pod, script, text string) {
	ns.Await(text+" from "+script, func() bool { return strings.Contains(ns.Exec(pod, "task", script).Stdout, text) })
}

// awaitLog waits until a pod's task has printed text.
func awaitLog(ns *cluster.Namespace, pod, text string) {
	ns.Await(pod+" to print "+text, func() bool { return strings.Contains(ns.Logs(pod, "task"), text) })
}

// awaitCompletion returns a Job's pod once the Job is complete, and every container has ended with status 0.
func awaitCompletion(t *testing.T, ns *cluster.Namespace, job string) cluster.Pod {
	t.Helper()
	pod := ns.AwaitPod(job, "at its end", func(p cluster.Pod) bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" })
	pod = ns.AwaitPod(pod.Metadata.Name, "without a gateway", func(p cluster.Pod) bool { return p.Container(kube.Gateway).State.Terminated != nil })
	for _, container := range pod.Containers() {
		end := container.State.Terminated
		if end == nil || end.ExitCode != 0 {
			t.Fatalf("the container %s ended with %+v", container.Name, end)
		}
	}
	ns.Await("the Job to be complete", func() bool {
		var read struct {
			Status struct{ CompletionTime string }
		}
		return ns.Get("/apis/batch/v1/namespaces/"+ns.Name+"/jobs/"+job, &read) == nil && read.Status.CompletionTime != ""
	})
	return pod
}

// awaitRestart waits until a container has been replaced since the pod was read, and the pod is ready again.
func awaitRestart(ns *cluster.Namespace, before cluster.Pod, container string) cluster.Pod {
	return ns.AwaitPod(before.Metadata.Name, "ready with a new "+container, func(p cluster.Pod) bool {
		now := p.Container(container)
		return p.Ready() && now.Ready && now.State.Running != nil && now.ContainerID != before.Container(container).ContainerID
	})
}

// inGateway runs postern in a pod's gateway.
func inGateway(ns *cluster.Namespace, pod string, arguments ...string) testnet.Result {
	return ns.Kubectl(append([]string{"exec", pod, "--container", kube.Gateway, "--", "postern"}, arguments...)...)
}
