package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/kube"
)

// benchPod fetches one page, and then idles.
const benchPod = `apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  containers:
  - name: task
    image: ` + cluster.Busybox + `
    command: [sh, -c, 'trap exit TERM; wget -qO- http://good.test/; sleep inf & wait']
`

// idleSidecar does nothing, so it shows what the kubelet takes for any sidecar with a volume.
const idleSidecar = `  volumes: [{name: state, emptyDir: {}}]
  initContainers:
  - name: idle
    image: ` + cluster.Busybox + `
    restartPolicy: Always
    volumeMounts: [{name: state, mountPath: /state}]
`

// probeOfSidecar passes at once, and has the period of the gateway's.
const probeOfSidecar = `    startupProbe: {exec: {command: ["true"]}, periodSeconds: 1}
`

// podKind is a subject of the benchmark.
type podKind struct {
	name string
	goal goal
	// more ends the pod's spec.
	more     string
	confined bool
}

// podLab is a namespace of a cluster that has the chart.
type podLab struct {
	*cluster.Namespace
	b    *testing.B
	made int
}

// BenchmarkKubernetes does its own rounds, so it is run with -benchtime 1x.
func BenchmarkKubernetes(b *testing.B) {
	c := cluster.Start(b)
	c.Net.Web("good.test", nil)
	c.Install()
	agent := c.AwaitAgent().Container("agent")
	l := &podLab{Namespace: c.NewNamespace("bench"), b: b}
	fmt.Printf("\n%s; %d rounds.\n\n%s", machine(b), *rounds, tableHead)
	for _, count := range []int{5, 50} {
		plain := series{subject: "plain", values: []float64{l.start(count, podKind{})}}
		l.clear()
		confined := series{subject: "Postern", values: []float64{l.start(count, podKind{confined: true})}}
		printRows(os.Stdout, fmt.Sprintf("%d pods at once, s until all are ready", count), confined, plain)
		l.memory(count, agent)
		l.oneMore(count)
		l.clear()
	}
	fmt.Println()
}

func podName(number int) string { return fmt.Sprintf("pod-%04d", number) }

// start makes pods at once, and returns the seconds until all are ready.
func (l *podLab) start(count int, kind podKind) float64 {
	var manifests []string
	for i := range count {
		manifests = append(manifests, fmt.Sprintf(benchPod, podName(l.made+i))+kind.more)
	}
	manifest := strings.Join(manifests, "---\n")
	if kind.confined {
		manifest = l.Inject(manifest, "--allow=good.test")
	}
	began := time.Now()
	l.Send(manifest, "create", "--validate=false").Want(0)
	for range count {
		name := podName(l.made)
		testnet.Eventually(l.b, name, func() bool { return l.Pod(name).Ready() })
		l.made++
	}
	return time.Since(began).Seconds()
}

// oneMore times a pod beside those that run.
func (l *podLab) oneMore(running int) {
	kinds := []podKind{
		{name: "Postern", confined: true},
		{name: "plain", goal: addsUnder(1)},
		{name: "an idle sidecar", more: idleSidecar},
		{name: "an idle sidecar with a probe", more: idleSidecar + probeOfSidecar},
	}
	times := make([]series, len(kinds))
	for round := range *rounds {
		for i, kind := range kinds {
			// The kubelet looks at containers once a second, so the rounds start at different times in that second.
			time.Sleep(time.Duration(round) * time.Second / time.Duration(*rounds))
			times[i].goal = kind.goal
			times[i].add(kind.name, l.start(1, kind))
			last := podName(l.made - 1)
			l.Remove("pod/"+last, last)
		}
	}
	printRows(os.Stdout, fmt.Sprintf("one pod beside %d, s until ready", running), times...)
}

// memory measures each gateway once its task has fetched its page.
func (l *podLab) memory(count int, agent cluster.ContainerStatus) {
	resident := series{subject: "gateway, resident", goal: atMost(30)}
	proportional := series{subject: "gateway, with shared pages divided"}
	for _, pod := range l.Pods("") {
		l.Await("the page", func() bool { return strings.Contains(l.Logs(pod.Metadata.Name, "task"), "hello") })
		gateway := pod.Container(kube.Gateway)
		resident.values = append(resident.values, l.mebibytes(gateway, "Rss"))
		proportional.values = append(proportional.values, l.mebibytes(gateway, "Pss"))
	}
	ofNode := series{subject: "the node's agent, resident", values: []float64{l.mebibytes(agent, "Rss")}}
	work := fmt.Sprintf("%d pods, MiB", count)
	for _, each := range []series{resident, proportional, ofNode} {
		printRows(os.Stdout, work, each)
		work = ""
	}
}

// mebibytes reads a field of smaps_rollup for a container's process.
func (l *podLab) mebibytes(container cluster.ContainerStatus, field string) float64 {
	rollup, err := os.ReadFile(l.NodePath("/proc/" + l.ProcessOf(container) + "/smaps_rollup"))
	testnet.Must(l.b, err)
	_, rest, _ := strings.Cut(string(rollup), "\n"+field+":")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	testnet.Must(l.b, err)
	return kibibytes / 1024
}

func (l *podLab) clear() {
	l.Kubectl("delete", "pods", "--all", "--wait=false").Want(0)
	l.Await("the pods to go", func() bool { return len(l.Pods("")) == 0 })
}
