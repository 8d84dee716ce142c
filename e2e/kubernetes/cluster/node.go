package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
)

const systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"

// daemons are the node's programs. Each starts in the folder of the configuration.
var daemons = map[string]string{
	// The API server cannot ask an etcd this old whether its cache is current, so etcd tells it unasked.
	"etcd": `etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
		--listen-peer-urls http://127.0.0.1:2380 --experimental-watch-progress-notify-interval 1s`,
	"containerd": "containerd --config containerd.toml",
	"apiserver": `kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $NODE --service-cluster-ip-range 10.96.0.0/24 \
		--tls-cert-file admin.crt --tls-private-key-file admin.key --client-ca-file ca.crt --authorization-mode RBAC \
		--kubelet-client-certificate admin.crt --kubelet-client-key admin.key --kubelet-preferred-address-types InternalIP \
		--service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer https://kubernetes.default.svc \
		--allow-privileged --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true`,
	// With one node, there is nowhere to move pods to while the kubelet is away.
	"controllers": `kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 --kube-api-qps 200 --node-monitor-grace-period 10m \
		--service-account-private-key-file accounts.key --root-ca-file ca.crt --flex-volume-plugin-dir /var/lib/kubelet/volumeplugins`,
	"scheduler": "kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0",
	"kubelet":   "kubelet --config kubelet.yaml --kubeconfig $KUBECONFIG --node-ip $NODE",
	"proxy":     "kube-proxy --config proxy.yaml",
	"coredns":   "coredns -conf Corefile",
}

// isolate starts the node's first process.
func (c *Cluster) isolate() {
	cmd := c.inCgroups("exec unshare --cgroup $STATE/init.sh")
	cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC
	first := c.Net.Host.Start(cmd)
	first.Await("the node is isolated")
	c.initPID = cmd.Process.Pid
}

func (c *Cluster) startDaemons() {
	c.tb.Cleanup(func() {
		if c.tb.Failed() {
			c.tb.Log(c.OnNode(`for log in /var/log/*.log; do echo "== $log"; tail -n 8 $log | cut -c -300; done`).Stdout)
		}
	})
	c.StartDaemon("etcd", "containerd", "apiserver")
	c.OnNode("until ctr version >/dev/null; do sleep 0.1; done; $STATE/images.sh").Want(0)
	c.Await("the API server", func() bool { return c.Get("/readyz", nil) == nil })
	c.StartDaemon("kubelet", "controllers", "scheduler", "proxy", "coredns")
	c.Shell("kubectl create -f $STATE/dns-service.yaml").Want(0)
	c.Await("the node", func() bool {
		var node struct {
			Spec   struct{ Taints []struct{} }
			Status struct{ Conditions conditions }
		}
		return c.Get("/api/v1/nodes/node", &node) == nil && node.Status.Conditions.hold("Ready") && len(node.Spec.Taints) == 0
	})
	c.Await("the cluster's resolver", func() bool {
		return c.Shell("dig +short +time=1 +tries=1 @10.96.0.10 kubernetes.default.svc.cluster.local").Stdout == "10.96.0.1\n"
	})
}

// supervise runs a daemon until it is killed. The kubelet, for one, exits if the
// runtime is not ready yet, and counts on a service manager to start it again.
const supervise = `
while :; do
	%s & echo $! >/run/%[2]s.pid
	wait $! || [ $? != 137 ] || break
	sleep 0.2
done >>/var/log/%[2]s.log 2>&1 &`

// StartDaemon starts programs of the node, such as "kubelet".
func (c *Cluster) StartDaemon(names ...string) {
	c.tb.Helper()
	for _, name := range names {
		c.OnNode(fmt.Sprintf(supervise, daemons[name], name)).Want(0)
	}
}

// KillDaemon kills one, and returns when it has gone.
func (c *Cluster) KillDaemon(name string) {
	c.tb.Helper()
	c.OnNode("pid=$(cat /run/" + name + ".pid); kill -KILL $pid; while [ -e /proc/$pid ]; do sleep 0.05; done").Want(0)
}

// OnNode runs a script as the node's root, with its files and processes. It stops at its first failure.
func (c *Cluster) OnNode(script string) testnet.Result {
	c.tb.Helper()
	cmd := c.inCgroups(fmt.Sprintf(`exec nsenter --target %d --all sh -ec 'cd $STATE; eval "$1"' sh "$1"`, c.initPID))
	cmd.Args = append(cmd.Args, "sh", script)
	cmd.Env = append(cmd.Env, "PATH=/run/programs/bin:"+systemPath, "TMPDIR=/run/tmp")
	return c.Net.Run(cmd)
}

// NodePath returns where the test finds a file of the node's.
func (c *Cluster) NodePath(path string) string {
	return fmt.Sprintf("/proc/%d/root%s", c.initPID, path)
}

// Kill kills the first process of a container, as the kernel does when memory runs out.
func (c *Cluster) Kill(container ContainerStatus) {
	c.tb.Helper()
	c.OnNode("kill -KILL " + c.ProcessOf(container)).Want(0)
}

// KillSandbox kills the process that holds a pod's namespaces. The kubelet then makes the pod a new network.
func (c *Cluster) KillSandbox(pod Pod) {
	c.tb.Helper()
	c.OnNode(`ctr -n k8s.io tasks kill --signal KILL $(ctr -n k8s.io containers list --quiet ` +
		`'labels."io.cri-containerd.kind"==sandbox,labels."io.kubernetes.pod.uid"==` + pod.Metadata.UID + `')`).Want(0)
}

// ProcessOf returns the ID on the node of a running container's first process.
func (c *Cluster) ProcessOf(container ContainerStatus) string {
	c.tb.Helper()
	id := strings.TrimPrefix(container.ContainerID, "containerd://")
	pid, err := os.ReadFile(c.NodePath("/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + id + "/init.pid"))
	testnet.Must(c.tb, err)
	return string(pid)
}

// inCgroups is Command for a script that starts in the cluster's cgroups.
func (c *Cluster) inCgroups(script string) *exec.Cmd {
	var join strings.Builder
	for _, group := range c.cgroups {
		fmt.Fprintf(&join, "echo 0 >'%s/cgroup.procs'; ", group)
	}
	return c.Command(join.String() + script)
}
