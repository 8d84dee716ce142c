package kubernetes

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/kube"
)

// admission tests the chart's admission policies and values. A hostile pod is only ever sent as a dry run.
func admission(t *testing.T, c *cluster.Cluster) {
	open := c.NewNamespace("admission")
	labelled := c.NewNamespace("admission-label", cluster.Restricted, kube.InjectLabel+"=enabled")
	c.Await("the admission policies to take effect", func() bool {
		return strings.Contains(admissionTry(labelled, admissionPod("")).Stdout, kube.Driver) &&
			admissionTry(labelled, admissionPod("shareProcessNamespace: true")).Status != 0
	})
	for name, part := range map[string]func(t *testing.T, open, labelled *cluster.Namespace){
		"hostile pods":    admissionHostilePods,
		"live pod":        admissionLivePod,
		"large pod":       admissionLargePod,
		"same as inject":  admissionSameAsInject,
		"resources":       admissionResources,
		"token":           admissionToken,
		"workloads":       admissionWorkloads,
		"controller":      admissionController,
		"cannot inject":   admissionCannotInject,
		"mistaken values": admissionValues,
	} {
		t.Run(name, func(t *testing.T) { part(t, c.For(t).In(open.Name), c.For(t).In(labelled.Name)) })
	}
}

// admissionPod returns a pod that passes `restricted`, with one more line in its spec.
func admissionPod(line string) string {
	return `
apiVersion: v1
kind: Pod
metadata: {name: build}
spec:
  ` + line + `
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: work, emptyDir: {sizeLimit: 1Gi}}]
  initContainers:
  - name: setup
    image: task
    env: [{name: A, value: a}, {name: B}]
    envFrom: [{secretRef: {name: own}}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  containers:
  - name: task
    image: task
    volumeMounts: [{name: work, mountPath: /work}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`
}

// admissionTry prints what the API server would store.
func admissionTry(ns *cluster.Namespace, manifest string, arguments ...string) testnet.Result {
	return ns.Send(manifest, slices.Concat([]string{"create", "--dry-run=server", "--output=yaml"}, arguments)...)
}

// admissionPatch is a JSON patch in which each step is an "add".
type admissionPatch []struct {
	Op, Path string
	Value    any
}

func (patch admissionPatch) apply(t *testing.T, object any) {
	for _, step := range patch {
		if step.Op != "add" {
			t.Fatalf("this test cannot %s", step.Op)
		}
		admissionAdd(object, strings.Split(step.Path, "/")[1:], step.Value)
	}
}

func admissionAdd(parent any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if fields, isMap := parent.(map[string]any); isMap {
		fields[path[0]] = admissionAdd(fields[path[0]], path[1:], value)
		return fields
	}
	items, _ := parent.([]any)
	i, err := strconv.Atoi(path[0])
	if err != nil {
		return append(items, value)
	}
	if len(path) == 1 {
		return slices.Insert(items, i, value)
	}
	items[i] = admissionAdd(items[i], path[1:], value)
	return items
}

// admissionSample decodes one of the files with which the injector is tested.
func admissionSample(t *testing.T, name string, into any) {
	text, err := os.ReadFile(filepath.Join(testnet.Checkout(t), "internal/kube/inject/testdata", name))
	testnet.Must(t, err)
	testnet.Must(t, yaml.Unmarshal(text, into))
}

func admissionJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	testnet.Must(t, err)
	return string(text)
}

func admissionHostilePods(t *testing.T, open, _ *cluster.Namespace) {
	var table struct {
		Setup admissionPatch
		Cases []struct {
			Name, Field string
			Patch       admissionPatch
		}
	}
	admissionSample(t, "hostile.yaml", &table)
	var pods strings.Builder
	for i, row := range table.Cases {
		var pod any
		admissionSample(t, "pod.injected.yaml", &pod)
		slices.Concat(table.Setup, row.Patch).apply(t, pod)
		admissionAdd(pod, []string{"metadata", "name"}, fmt.Sprintf("row-%d-pod", i))
		pods.WriteString(admissionJSON(t, pod))
	}
	result := open.Send(pods.String(), "create", "--dry-run=server").Want(1)
	answers := strings.Split(result.Stdout+result.Stderr, "\n")
	for i, row := range table.Cases {
		want := "denied request: " + row.Field + ": "
		if row.Field == "" {
			want = " created "
		}
		answer := slices.DeleteFunc(slices.Clone(answers), func(line string) bool { return !strings.Contains(line, fmt.Sprintf("row-%d-pod", i)) })
		if !strings.Contains(strings.Join(answer, "\n"), want) {
			t.Errorf("%s: the answer is %q, want %q", row.Name, answer, want)
		}
	}
	// A pod that is not confined is none of Postern's business.
	admissionTry(open, admissionPod("hostNetwork: true")).Want(0)
	linkOnly := strings.Replace(admissionPod(""), "{name: work, emptyDir: {sizeLimit: 1Gi}}", "{name: work, csi: {driver: "+kube.Driver+"}}", 1)
	admissionWantRefusal(t, admissionTry(open, linkOnly), "spec.initContainers")
}

func admissionWantRefusal(t *testing.T, result testnet.Result, field string) {
	t.Helper()
	if result.Status == 0 || !strings.Contains(result.Stderr, "denied request: "+field+": ") {
		t.Errorf("want a refusal of %s, got:\n%s%s", field, result.Stdout, result.Stderr)
	}
}

func admissionLivePod(t *testing.T, open, _ *cluster.Namespace) {
	pod := strings.Replace(admissionPod("schedulingGates: [{name: never}]"), "name: build", "name: live", 1)
	open.Apply(open.Inject(pod, "--secret", "keys"))
	const debug = `{"spec": {"ephemeralContainers": [{"name": "debug", "image": "task", %s}]}}`
	for _, row := range []struct{ patch, field string }{
		{`{"spec": {"containers": [{"name": "task", "image": "other"}]}}`, ""},
		{`{"spec": {"initContainers": [{"name": "postern", "image": "other"}]}}`, "spec.initContainers[postern].image"},
		{`{"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": "second"}}}`, "metadata.annotations[k8s.v1.cni.cncf.io/networks]"},
		{fmt.Sprintf(debug, `"targetContainerName": "task", "securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}}`), ""},
		{fmt.Sprintf(debug, `"targetContainerName": "postern"`), "spec.ephemeralContainers[debug].targetContainerName"},
		{fmt.Sprintf(debug, `"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}`), "spec.ephemeralContainers[debug].securityContext.capabilities.add"},
		{fmt.Sprintf(debug, `"volumeMounts": [{"name": "postern-state", "mountPath": "/mnt"}]`), "spec.ephemeralContainers[debug].volumeMounts[postern-state]"},
		{fmt.Sprintf(debug, `"envFrom": [{"secretRef": {"name": "keys"}}]`), "spec.ephemeralContainers[debug].envFrom"},
	} {
		arguments := []string{"patch", "pod/live", "--dry-run=server", "--patch", row.patch}
		if strings.Contains(row.patch, "ephemeralContainers") {
			arguments = append(arguments, "--subresource=ephemeralcontainers")
		}
		if row.field == "" {
			open.Kubectl(arguments...).Want(0)
		} else {
			admissionWantRefusal(t, open.Kubectl(arguments...), row.field)
		}
	}
}

// The API server gives an expression a budget, and refuses the pod if that is spent.
func admissionLargePod(t *testing.T, _, labelled *cluster.Namespace) {
	var variables, mounts, volumes []string
	for i := range 60 {
		variables = append(variables, fmt.Sprintf("{name: V%d, valueFrom: {secretKeyRef: {name: own, key: k}}}", i))
	}
	for i := range 25 {
		mounts = append(mounts, fmt.Sprintf("{name: v%d, mountPath: /v%[1]d}", i))
		volumes = append(volumes, fmt.Sprintf("{name: v%d, secret: {secretName: own}}", i))
	}
	pod := strings.Replace(admissionPod(""), "volumes: [", "volumes: ["+strings.Join(volumes, ",")+",", 1)
	for i := range 15 {
		pod += fmt.Sprintf("  - {name: step-%d, image: task, env: [%s], volumeMounts: [%s],\n"+
			"     securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}\n",
			i, strings.Join(variables, ","), strings.Join(mounts, ","))
	}
	names := admissionTry(labelled, pod, "--output=jsonpath={.spec.initContainers[*].name}").Want(0).Stdout
	if names != "postern setup" {
		t.Errorf("the init containers are %q", names)
	}
}

func admissionSameAsInject(t *testing.T, open, labelled *cluster.Namespace) {
	const spec = "--output=jsonpath={.spec}"
	injected := open.Inject(admissionPod(""), "--policy-configmap", "postern-policy", "--secret", "postern-credentials")
	want := admissionTry(open, injected, spec).Want(0).Stdout
	if got := admissionTry(labelled, injected, spec).Want(0).Stdout; got != want {
		t.Errorf("the label changed a confined pod to\n%s\nfrom\n%s", got, want)
	}
	// A namespace need have no credentials.
	want = strings.Replace(want, `"postern-credentials"`, `"postern-credentials","optional":true`, 1)
	if got := admissionTry(labelled, admissionPod(""), spec).Want(0).Stdout; got != want {
		t.Errorf("the label gives\n%s\nbut inject gives\n%s", got, want)
	}
}

func admissionResources(t *testing.T, open, _ *cluster.Namespace) {
	var table []struct {
		Class string
		Spec  any
	}
	admissionSample(t, "resources.yaml", &table)
	var pods string
	var classes []string
	for _, row := range table {
		pods += `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "build"}, "spec": ` + admissionJSON(t, row.Spec) + "}"
		classes = append(classes, row.Class)
	}
	const output = `--output=jsonpath={.status.qosClass} {.spec.initContainers[0].resources}{"\n"}`
	want := admissionTry(open, open.Inject(pods), output).Want(0).Stdout
	if got := regexp.MustCompile(`(?m)^\w+`).FindAllString(want, -1); !slices.Equal(got, classes) {
		t.Errorf("the classes are %s, want %s", got, classes)
	}
	labelled := open.NewNamespace("admission-resources", kube.InjectLabel+"=enabled")
	if got := admissionTry(labelled, pods, output).Want(0).Stdout; got != want {
		t.Errorf("the label gives\n%s\nbut inject gives\n%s", got, want)
	}
}

func admissionToken(t *testing.T, _, labelled *cluster.Namespace) {
	const mounts = `--output=jsonpath={.spec.initContainers[0].volumeMounts[*].name}|{.spec.containers[0].volumeMounts[*].name}`
	names := admissionTry(labelled, admissionPod("automountServiceAccountToken: true"), mounts).Want(0).Stdout
	gateway, task, _ := strings.Cut(names, "|")
	if strings.Contains(gateway, "kube-api-access") || !strings.Contains(task, "kube-api-access") {
		t.Errorf("only the task should have the token, but the gateway mounts %q and the task %q", gateway, task)
	}
}

func admissionWorkloads(t *testing.T, _, labelled *cluster.Namespace) {
	const owned = "generateName: x-, ownerReferences: [{apiVersion: v1, uid: u, controller: true, kind: %s, name: %s}]"
	var pods, want []string
	for metadata, workload := range map[string]string{
		"generateName: runner-":                                                                 "pod/runner",
		fmt.Sprintf(owned, "Job", "build-20261231"):                                             "job/build-20261231",
		fmt.Sprintf(owned, "Job", "nightly-29978400"):                                           "cronjob/nightly",
		fmt.Sprintf(owned, "StatefulSet", "db"):                                                 "statefulset/db",
		fmt.Sprintf(owned, "ReplicaSet", "my-set"):                                              "replicaset/my-set",
		fmt.Sprintf(owned, "ReplicaSet", "my-web-5d8f") + ", labels: {pod-template-hash: 5d8f}": "deployment/my-web",
		fmt.Sprintf(owned, "ReplicaSet", "plain") + ", labels: {pod-template-hash: 5d8f}":       "replicaset/plain",
	} {
		pods = append(pods, strings.Replace(admissionPod(""), "name: build", metadata, 1))
		want = append(want, workload)
	}
	got := admissionTry(labelled, strings.Join(pods, "---"), `--output=jsonpath={..volumeAttributes.workload}{" "}`).Want(0).Stdout
	if !slices.Equal(strings.Fields(got), want) {
		t.Errorf("the workloads are %s, want %s", got, want)
	}
}

// This follows the manual: a policy, the label, and a Job that knows nothing of Postern.
func admissionController(t *testing.T, _, labelled *cluster.Namespace) {
	labelled.Net.Web("label-allowed.example", nil)
	labelled.Net.Web("label-refused.example", nil)
	labelled.Apply(labelled.Shell("postern kube policy --allow label-allowed.example --name postern-policy").Want(0).Stdout, `
apiVersion: batch/v1
kind: Job
metadata: {name: fetch}
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: task
        image: `+cluster.Busybox+`
        command: [sh, -c, 'for host in allowed refused; do wget -qO /dev/null http://label-$host.example/ && echo reached $host; done; true']
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`)
	pod := labelled.AwaitPod("fetch", "complete", func(pod cluster.Pod) bool { return pod.Status.Phase == "Succeeded" })
	said := labelled.Logs(pod.Metadata.Name, "task")
	if !strings.Contains(said, "reached allowed") || strings.Contains(said, "reached refused") {
		t.Errorf("the task said:\n%s", said)
	}
}

// A copy of the policy, for a label that nothing injects for, stands for a cluster without MutatingAdmissionPolicy.
func admissionCannotInject(t *testing.T, open, _ *cluster.Namespace) {
	policy := open.Shell("helm template charts/postern --set image=x --show-only templates/label.yaml").Want(0).Stdout
	open.Apply(strings.NewReplacer(kube.InjectLabel, "copy", "postern-require", "copy").Replace(policy))
	t.Cleanup(func() {
		open.Kubectl("delete", "validatingadmissionpolicy/copy", "validatingadmissionpolicybinding/copy").Want(0)
	})
	misspelt := open.NewNamespace("admission-copy", "copy=enbaled")
	open.Await("the copy to take effect", func() bool { return admissionTry(misspelt, admissionPod("")).Status != 0 })
	admissionWantRefusal(t, admissionTry(misspelt, admissionPod("")), "spec.volumes")
	admissionTry(misspelt, open.Inject(admissionPod(""))).Want(0)
	admissionTry(open.NewNamespace("admission-off", "copy=disabled"), admissionPod("")).Want(0)
}

func admissionValues(t *testing.T, open, _ *cluster.Namespace) {
	for flags, want := range map[string]string{
		"--set image=":                "set image",
		"--set podRange=10.0.0.0/8":   "podRange",
		"--set nodeRanges={10.0.0.1}": "nodeRanges",
		"--set paths.kubelet=kubelet": "kubelet",
		"--kube-version 1.32.0":       "serviceRanges",
	} {
		if said := open.Shell("helm template charts/postern --set image=x " + flags).Want(1).Stderr; !strings.Contains(said, want) {
			t.Errorf("with %s, Helm does not name %s:\n%s", flags, want, said)
		}
	}
}
