package inject

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/kube"
)

func TestRandomManifests(t *testing.T) {
	for seed := range uint64(100) {
		w := writer{Rand: rand.New(rand.NewPCG(seed, 0))}
		text := w.manifest(t)
		first, second := w.options(), w.options()
		once := mustInject(t, text, first).Text
		replaced := mustInject(t, once, second).Text
		var fault string
		switch {
		case strings.Count(once, kube.Driver) != w.pods:
			fault = "a pod is not confined"
		case !isSubsequence(text, once), !isSubsequence(text, replaced):
			fault = "some of the user's text is gone"
		case !reflect.DeepEqual(withoutInjection(decodeAll(t, once)), withoutInjection(decodeAll(t, text))):
			fault = "some of the user's data has changed"
		case mustInject(t, once, first).Text != once, mustInject(t, replaced, second).Text != replaced:
			fault = "twice is not the same as once"
		case !reflect.DeepEqual(sorted(decodeAll(t, replaced)), sorted(decodeAll(t, mustInject(t, text, second).Text))):
			fault = "the first injection has left a trace in the second"
		default:
			continue
		}
		t.Fatalf("seed %d: %s\n%s\n===== once\n%s\n===== replaced\n%s", seed, fault, text, once, replaced)
	}
}

// writer makes manifests of every kind, in several styles.
type writer struct {
	*rand.Rand
	pods int
}

func pick[T any](w *writer, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *writer) options() Options {
	return Options{
		Image:      pick(w, "a", "b"),
		Flags:      pick(w, nil, []string{"--allow=*.example.com"}, []string{"--audit", "--deny=" + strings.Repeat("a.", 30) + "example"}),
		PolicyText: pick(w, "", "network:\n  allow: [a.example] # $x\n", "  ask: no\n\n"),
		Variables:  pick(w, nil, map[string]string{"ADDED_A": "yes", "ADDED_B": "1\n2"}, map[string]string{"ADDED_B": "", "ADDED_C": "$(OWN)"}),
		ConfigMap:  pick(w, "", "postern-one", "postern-two"),
		Secrets:    pick(w, nil, []string{"one"}, []string{"two", "one"}),
	}
}

func (w *writer) manifest(t *testing.T) string {
	t.Helper()
	documents := []string{pick(w, "", "# Top.\n", "kind: Service # no pod\nspec:   {ports: [ {port: 80} ]}\n")}
	for range 1 + w.IntN(2) {
		documents = append(documents, w.restyle(t, w.workload()))
	}
	text := strings.Join(documents, pick(w, "---\n", "\n--- # next\n"))
	return strings.ReplaceAll(text, "\n", pick(w, "\n", "\n", "\r\n"))
}

func (w *writer) workload() string {
	w.pods++
	spec := w.fields(`containers: [&first `+w.container("one")+pick(w, "", ", "+w.container("two"), ", {<<: *first, name: two}")+`]`,
		"initContainers: ["+w.container("setup")+"]", "volumes: [{name: work, emptyDir: {}}]", "automountServiceAccountToken: true", "hostname: 'é'")
	kind := pick(w, "Pod", "Job", "CronJob", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
	if kind != "Pod" {
		spec = w.fields("template: {spec: "+spec+"}", "replicas: 2")
	}
	if kind == "CronJob" {
		spec = w.fields("jobTemplate: {spec: "+spec+"}", `schedule: "* * * * *"`)
	}
	object := fmt.Sprintf("{kind: %s, metadata: {name: w%d}, spec: %s}", kind, w.pods, spec)
	return pick(w, object, object, "{kind: List, items: ["+object+"]}")
}

func (w *writer) container(name string) string {
	return w.fields("name: "+name, "image: task", `args: [sh, -c, "echo $(OWN)\n# done\n"]`, "env: [{name: OWN, value: '1'}]",
		"envFrom: [{secretRef: {name: own}}]", "volumeMounts: [{name: work, mountPath: /work}]")
}

// fields returns a map with the required entry and some of the others, in any order.
func (w *writer) fields(required string, others ...string) string {
	entries := append(slices.DeleteFunc(others, func(string) bool { return w.IntN(2) == 0 }), required)
	w.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	return "{" + strings.Join(entries, ", ") + "}"
}

func (w *writer) restyle(t *testing.T, text string) string {
	t.Helper()
	if w.IntN(4) == 0 {
		data, err := json.MarshalIndent(decodeAll(t, text)[0], "", "    ")
		if err != nil {
			t.Fatal(err)
		}
		return string(data) + "\n"
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	w.unfold(document.Content[0])
	var restyled strings.Builder
	encoder := yaml.NewEncoder(&restyled)
	encoder.SetIndent(pick(w, 2, 4))
	if w.IntN(2) == 0 {
		encoder.CompactSeqIndent()
	}
	if err := encoder.Encode(&document); err != nil {
		t.Fatal(err)
	}
	return restyled.String()
}

// unfold takes most nodes out of their brackets and quotes, and comments on some.
func (w *writer) unfold(node *yaml.Node) {
	if w.IntN(12) == 0 {
		return
	}
	node.Style = 0
	if node.Kind == yaml.ScalarNode && w.IntN(8) == 0 {
		node.HeadComment = "# Why: [this]."
	}
	for _, child := range node.Content {
		w.unfold(child)
	}
}

func isSubsequence(part, whole string) bool {
	for _, r := range part {
		_, rest, found := strings.Cut(whole, string(r))
		if !found {
			return false
		}
		whole = rest
	}
	return true
}

// decodeAll reads a file with the YAML library alone.
func decodeAll(t *testing.T, text string) []any {
	t.Helper()
	var documents []any
	for part := range strings.SplitSeq("\n"+text, "\n---") {
		var document any
		if err := yaml.Unmarshal([]byte(part+"\n"), &document); err != nil {
			t.Fatalf("%v in\n%s", err, part)
		}
		documents = append(documents, document)
	}
	return documents
}

func withoutInjection(data any) any {
	switch data := data.(type) {
	case []any:
		var kept []any
		for _, item := range data {
			if !isInjected(item) {
				kept = append(kept, withoutInjection(item))
			}
		}
		return kept
	case map[string]any:
		for key, value := range data {
			data[key] = withoutInjection(value)
			list, isList := data[key].([]any)
			if isList && len(list) == 0 || key == "automountServiceAccountToken" && value == false {
				delete(data, key)
			}
		}
	}
	return data
}

func isInjected(item any) bool {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return strings.HasPrefix(name, "postern") || strings.HasPrefix(name, "ADDED_") || fields["configMapRef"] != nil
}

// sorted hides the order of lists, since a second injection leaves in place what it keeps of the first.
func sorted(data any) any {
	switch data := data.(type) {
	case []any:
		for _, item := range data {
			sorted(item)
		}
		slices.SortFunc(data, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	case map[string]any:
		for _, value := range data {
			sorted(value)
		}
	}
	return data
}
