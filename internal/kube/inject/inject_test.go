package inject

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/inject/manifest"
)

const (
	plainSpec = "{containers: [{name: task, image: task}]}"
	image     = "registry.example/postern:1"
)

func goldenOptions() Options {
	return Options{Image: image, ConfigMap: "postern-policy", Secrets: []string{"postern-credentials"}}
}

func readSample(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustInject(t *testing.T, text string, options Options) Result {
	t.Helper()
	result, err := Manifest("in.yaml", []byte(text), options)
	if err != nil {
		t.Fatalf("%v, for\n%s", err, text)
	}
	return result
}

func podWith(spec string) string { return "kind: Pod\nmetadata: {name: p}\nspec: " + spec + "\n" }

func TestGoldenPod(t *testing.T) {
	want := readSample(t, "pod.injected.yaml")
	for _, name := range []string{"pod.yaml", "pod.injected.yaml"} {
		if got := mustInject(t, readSample(t, name), goldenOptions()).Text; got != want {
			t.Errorf("%s became\n%s", name, got)
		}
	}
}

// Manifests like this one are in users' repositories, so every later version must replace its injection cleanly.
func TestReplacesFirstFormat(t *testing.T) {
	got := mustInject(t, readSample(t, "job.injected-v1.yaml"), Options{}).Text
	if want := mustInject(t, readSample(t, "job.yaml"), Options{Image: image}).Text; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestDroppedFlagsAreNamed(t *testing.T) {
	for sample, want := range map[string]string{
		"job.injected-v1.yaml": "no longer has --preset=anthropic --policy --secret=keys --record-volume=records,",
		"pod.injected.yaml":    "no longer has --policy-configmap=postern-policy,",
	} {
		notes := mustInject(t, readSample(t, sample), Options{Secrets: goldenOptions().Secrets}).Notes
		if len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("%s: the notes are %q", sample, notes)
		}
	}
}

func TestGatewayLearnsOfOwnVariables(t *testing.T) {
	got := mustInject(t, readSample(t, "job.yaml"), goldenOptions()).Text
	gateway := manifest.MustParse(got).Get("spec", "template", "spec", "initContainers").Items()[0]
	if named(gateway.Get("env"), kube.OwnEnvVariable).Get("value").Text() != "fetch MODE\nwork MODE\n" {
		t.Errorf("got\n%s", got)
	}
}

func TestHostilePods(t *testing.T) {
	table := manifest.MustParse(readSample(t, "hostile.yaml"))
	options := goldenOptions()
	options.RecordVolume = "records"
	for _, c := range table.Get("cases").Items() {
		pod := manifest.MustParse(readSample(t, "pod.injected.yaml"))
		for _, operation := range slices.Concat(table.Get("setup").Items(), c.Get("patch").Items()) {
			pod = add(pod, strings.Split(operation.Get("path").Text(), "/")[1:], operation.Get("value"))
		}
		result, err := Manifest("in.yaml", []byte(pod.YAML()), options)
		field := c.Get("field").Text()
		switch {
		case field == "" && err != nil:
			t.Errorf("%s: %v", nameOf(c), err)
		case field != "" && (err == nil || result.Text != "" || !strings.HasPrefix(err.Error(), "in.yaml:1: pod/build: "+field+" ")):
			t.Errorf("%s: got %v, want a refusal of %s", nameOf(c), err, field)
		}
	}
}

// add is the operation of that name in a JSON patch, but it inserts into a list only at the end.
func add(v *manifest.Value, path []string, value *manifest.Value) *manifest.Value {
	switch {
	case len(path) == 0:
		return value
	case path[0] == "-":
		return manifest.List(append(v.Items(), value)...)
	case v.IsList():
		items := v.Items()
		i, _ := strconv.Atoi(path[0])
		items[i] = add(items[i], path[1:], value)
		return manifest.List(items...)
	}
	return v.With(path[0], add(v.Get(path[0]), path[1:], value))
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		text    string
		options Options
		want    string
	}{
		{text: "", want: "has no pod"},
		{text: podWith(plainSpec), want: "the gateway needs an image"},
		{text: readSample(t, "pod.injected.yaml") + "---\n" + podWith(plainSpec), want: "the gateway needs an image"},
		{text: "kind: Service\n", want: "has no pod"},
		{text: podWith(plainSpec) + "---\nservices: {}\n", want: "in.yaml:5: this is no Kubernetes object"},
		{text: "kind: Job\nspec: " + plainSpec, want: "spec.template.spec.containers is missing"},
		{text: "kind: job\nspec: " + plainSpec, want: "spec.containers is outside any pod template"},
		{text: "apiVersion: example.com/v1\nkind: Task\nspec: {steps: [{image: x}]}", want: "spec.steps[0].image is outside"},
		{text: podWith("{containers: [{name: task, env: {A: b}}]}"), want: "spec.containers[task].env is not a list"},
		{text: podWith("{containers: [{name: task, env: [A=b]}]}"), want: "spec.containers[task].env is not a list"},
		{text: podWith("{containers: [{name: postern}]}"), want: "spec.containers[postern] has a name"},
		{text: podWith("{containers: [{}], initContainers: [{name: postern}]}"), want: "spec.initContainers[postern] has a name"},
		{text: podWith("{containers: [{}], volumes: [{name: postern-state}]}"), want: "spec.volumes[postern-state] has a name"},
		{text: podWith("{containers: [{name: task, volumeMounts: [{name: own, mountPath: /run/postern/}]}]}"), want: "volumeMounts[own] is at /run/postern"},
		{text: podWith("{containers: [{}], hostNetwork: on}"), want: "spec.hostNetwork would"},
		{text: podWith("{containers: [{}], hostPID: false, hostPID: yes}"), want: "spec.hostPID would"},
		{text: podWith("{containers: [{}], hostIPC: false, <<: {hostIPC: true}}"), want: "spec.hostIPC would"},
		{text: podWith("{containers: [{}], hostIPC: true, hostPID: true}"), want: "processes\nin.yaml:1: pod/p: spec.hostIPC"},
		{text: podWith("{containers: [{}], ephemeralContainers: [{name: e, targetContainerName: postern}]}"), want: "[e].targetContainerName"},
		{podWith("{containers: [{name: task, env: [{name: KEY, value: real}]}]}"), Options{Variables: map[string]string{"KEY": "x"}}, "env[KEY] is a variable"},
		{podWith(plainSpec), Options{RecordVolume: "records"}, "spec.volumes[records] is no volume of yours"},
	} {
		_, err := Manifest("in.yaml", []byte(c.text), c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q, for\n%s", err, c.want, c.text)
		}
	}
}

func TestWorkloadsAndNotes(t *testing.T) {
	const template = "{spec: " + plainSpec + "}"
	for _, c := range []struct{ text, workload, note string }{
		{text: "kind: Job\nmetadata: {generateName: a-}\nspec: {template: " + template + "}", workload: "job/a"},
		{text: "kind: PodList\nitems: [{metadata: {name: a}, spec: " + plainSpec + "}]", workload: "pod/a"},
		{text: "kind: List\nitems: [{kind: ConfigMap, data: {image: x}}, {kind: PodTemplate, metadata: {name: a}, template: " + template + "}]", workload: "podtemplate/a"},
		{"apiVersion: example.com/v1\nkind: Job\nmetadata: {name: a}\nspec: {tasks: [{podTemplate: " + template + "}]}", "job/a", "spec.tasks[0].podTemplate is confined"},
		{podWith("{containers: [{}], serviceAccountName: a}"), "pod/p", "automountServiceAccountToken is now false"},
	} {
		result := mustInject(t, c.text, Options{Image: image})
		notes := strings.Join(result.Notes, "\n")
		if !strings.Contains(result.Text, `"workload": "`+c.workload+`"`) || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("want %s and the note %q, got %q with\n%s", c.workload, c.note, notes, result.Text)
		}
	}
}

func TestRecordOnAClaimOfAStatefulSet(t *testing.T) {
	text := "kind: StatefulSet\nspec: {volumeClaimTemplates: [{metadata: {name: records}}], template: {spec: " + plainSpec + "}}"
	result := mustInject(t, text, Options{Image: image, RecordVolume: "records"})
	if len(result.Notes) != 1 || !strings.Contains(result.Notes[0], "fsGroup is not set") {
		t.Errorf("the notes are %q", result.Notes)
	}
	got := manifest.MustParse(result.Text)
	gateway := got.Get("spec", "template", "spec", "initContainers").Items()[0]
	if mountPathOf(named(gateway.Get("volumeMounts"), "records")) != kube.RecordsDir {
		t.Errorf("got\n%s", got.YAML())
	}
}

func TestKubeletExpandsNothingOfOurs(t *testing.T) {
	options := Options{Image: image, Flags: []string{"--env=A=$(B)"}, PolicyText: "# $$\n", Variables: map[string]string{"A": "$(B)"}}
	got := mustInject(t, podWith(`{containers: [{args: ["$(A)"]}]}`), options).Text
	for _, want := range []string{`"--env=A=$$(B)"`, `"# $$$$\n"`, `"value": "$$(B)"`, `args: ["$(A)"]`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is not in\n%s", want, got)
		}
	}
}

func TestLaterEditsSurvive(t *testing.T) {
	options := Options{Image: image, Variables: map[string]string{"A": "one"}, Secrets: []string{"keys"}}
	edited := strings.NewReplacer(
		"memory: 512Mi", "memory: 1Gi # big uploads",
		"emptyDir: {}", "emptyDir: {sizeLimit: 1Gi}",
		"name: keys\n", "name: keys\n          optional: true\n",
		"runAsUser: 65532", "runAsUser: 4000",
		"      value: one\n", "      value: one\n    - {name: OWN, value: $(A)}\n",
	).Replace(mustInject(t, readSample(t, "pod.yaml"), options).Text)

	got := mustInject(t, edited, Options{Variables: map[string]string{"A": "two"}, Secrets: options.Secrets}).Text
	if want := strings.NewReplacer("value: one", "value: two", "A=one", "A=two").Replace(edited); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	_, err := Manifest("in.yaml", []byte(strings.Replace(edited, "value: one", "value: mine", 1)), options)
	if err == nil || !strings.Contains(err.Error(), "env[A]") {
		t.Errorf("a variable that the user changed: got %v", err)
	}
}

func TestGatewayMovesToTheFront(t *testing.T) {
	edited := strings.Replace(readSample(t, "pod.injected.yaml"), "  initContainers:\n", "  initContainers:\n  # Fetches the code.\n  - name: setup # first\n    image: 'task'\n", 1)
	text := mustInject(t, edited, goldenOptions()).Text
	got := manifest.MustParse(text).Get("spec", "initContainers").Items()
	if len(got) != 2 || nameOf(got[0]) != kube.Gateway || !strings.Contains(text, "  # Fetches the code.\n  - name: setup # first\n    image: 'task'\n") {
		t.Errorf("got\n%s", text)
	}
}
