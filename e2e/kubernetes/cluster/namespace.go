package cluster

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"strings"

	"github.com/postern/postern/e2e/testnet"
)

// Restricted is the label that holds a namespace to the strictest level of Pod Security.
const Restricted = "pod-security.kubernetes.io/enforce=restricted"

// Namespace is a namespace of the cluster.
type Namespace struct {
	*Cluster
	Name string
}

// In returns a namespace that exists.
func (c *Cluster) In(name string) *Namespace { return &Namespace{Cluster: c, Name: name} }

// NewNamespace makes a namespace with labels, each as KEY=VALUE. When the test ends, its workloads are
// deleted. If the test failed, their events and logs are printed first.
func (c *Cluster) NewNamespace(name string, labels ...string) *Namespace {
	c.tb.Helper()
	byKey := make(map[string]string)
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		byKey[key] = value
	}
	encoded, err := json.Marshal(byKey)
	testnet.Must(c.tb, err)
	ns := c.In(name)
	ns.Apply(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q, "labels": %s}}`, name, encoded))
	c.tb.Cleanup(func() {
		if c.tb.Failed() {
			ns.Describe()
		}
		ns.Kubectl("delete", "--all", "--wait=false", "cronjobs,jobs,deployments,statefulsets,daemonsets,pods")
	})
	c.Await("the service account of "+name, func() bool { return c.Get(ns.path("serviceaccounts/default"), nil) == nil })
	return ns
}

func (ns *Namespace) path(resource string) string {
	return "/api/v1/namespaces/" + ns.Name + "/" + resource
}

// KubectlCommand prepares kubectl with these arguments, in the namespace.
func (ns *Namespace) KubectlCommand(arguments ...string) *exec.Cmd {
	cmd := ns.Command(`exec kubectl "$@"`)
	cmd.Args = slices.Concat(cmd.Args, []string{"sh", "--namespace", ns.Name}, arguments)
	return cmd
}

// Kubectl runs that.
func (ns *Namespace) Kubectl(arguments ...string) testnet.Result {
	ns.tb.Helper()
	return ns.Net.Run(ns.KubectlCommand(arguments...))
}

// Send runs kubectl with a manifest as its file, such as Send(manifest, "create", "--dry-run=server").
func (ns *Namespace) Send(manifest string, arguments ...string) testnet.Result {
	ns.tb.Helper()
	cmd := ns.KubectlCommand(slices.Concat(arguments, []string{"--filename", "-"})...)
	cmd.Stdin = strings.NewReader(manifest)
	return ns.Net.Run(cmd)
}

// Apply applies manifests, which must be accepted.
func (ns *Namespace) Apply(manifests ...string) {
	ns.tb.Helper()
	ns.Send(strings.Join(manifests, "\n---\n"), "apply", "--server-side").Want(0)
}

// Inject returns what `postern kube inject` makes of a manifest with these flags.
func (c *Cluster) Inject(manifest string, flags ...string) string {
	c.tb.Helper()
	cmd := c.Net.Command("postern", slices.Concat([]string{"kube", "inject", "--image", Postern, "-f", "-"}, flags)...)
	cmd.Stdin = strings.NewReader(manifest)
	return c.Net.Run(cmd).Want(0).Stdout
}

// Exec runs a script in a container.
func (ns *Namespace) Exec(pod, container, script string) testnet.Result {
	ns.tb.Helper()
	return ns.Kubectl("exec", pod, "--container", container, "--", "sh", "-c", script)
}

// Pod returns the pod of this name, which must exist.
func (ns *Namespace) Pod(name string) Pod {
	ns.tb.Helper()
	var pod Pod
	testnet.Must(ns.tb, ns.Get(ns.path("pods/"+name), &pod))
	return pod
}

// Pods returns the pods that match a label selector, which may be empty.
func (ns *Namespace) Pods(selector string) []Pod {
	ns.tb.Helper()
	var list struct{ Items []Pod }
	testnet.Must(ns.tb, ns.Get(ns.path("pods?labelSelector="+url.QueryEscape(selector)), &list))
	return list.Items
}

// AwaitPod waits until a pod whose name starts with prefix is as wanted, and returns it.
func (ns *Namespace) AwaitPod(prefix, what string, wanted func(Pod) bool) Pod {
	ns.tb.Helper()
	var found Pod
	ns.Await(fmt.Sprintf("the pod %s/%s* to be %s", ns.Name, prefix, what), func() bool {
		for _, pod := range ns.Pods("") {
			if strings.HasPrefix(pod.Metadata.Name, prefix) && wanted(pod) {
				found = pod
				return true
			}
		}
		return false
	})
	return found
}

// AwaitReady is AwaitPod for a ready one.
func (ns *Namespace) AwaitReady(prefix string) Pod {
	ns.tb.Helper()
	return ns.AwaitPod(prefix, "ready", Pod.Ready)
}

// Remove deletes an object, and waits until no pod's name starts with prefix.
func (ns *Namespace) Remove(object, prefix string) {
	ns.tb.Helper()
	ns.Kubectl("delete", object, "--wait=false").Want(0)
	ns.Await(object+" to go", func() bool {
		return !slices.ContainsFunc(ns.Pods(""), func(pod Pod) bool { return strings.HasPrefix(pod.Metadata.Name, prefix) })
	})
}

// Logs returns what a container has printed. It is empty while the kubelet cannot tell.
func (ns *Namespace) Logs(pod, container string) string {
	logs, _ := ns.read(ns.path("pods/" + pod + "/log?container=" + container))
	return string(logs)
}

// Events returns the namespace's events, as JSON.
func (ns *Namespace) Events() string {
	events, _ := ns.read(ns.path("events"))
	return string(events)
}

// Describe adds the namespace's pods, events and logs to the test's output.
func (ns *Namespace) Describe() {
	ns.tb.Helper()
	ns.tb.Logf("the namespace %s:\n%s%s", ns.Name, ns.Kubectl("get", "pods", "--output", "wide").Stdout, ns.Kubectl("events").Stdout)
	for _, pod := range ns.Pods("") {
		for _, container := range pod.Containers() {
			for _, run := range []string{"&previous=true", ""} {
				logs := ns.Logs(pod.Metadata.Name, container.Name+"&tailLines=25"+run)
				if logs != "" {
					ns.tb.Logf("the log of %s/%s%s:\n%s", pod.Metadata.Name, container.Name, run, logs)
				}
			}
		}
	}
}
