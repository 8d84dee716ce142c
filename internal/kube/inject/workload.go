package inject

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/kube/inject/manifest"
	"github.com/postern/postern/internal/sys/cure"
)

// templatePath says where a kind that is built into Kubernetes has its pod's metadata and spec.
func templatePath(kind string) (path []string, hasPod bool) {
	switch kind {
	case "Pod":
		return nil, true
	case "PodTemplate":
		return []string{"template"}, true
	case "Job", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController":
		return []string{"spec", "template"}, true
	case "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template"}, true
	}
	return nil, false
}

// object returns an object with its pods confined. The items of a list such as a JobList may leave their kind to it.
func (in *injector) object(object *manifest.Value, listedKind string) *manifest.Value {
	kind := cmp.Or(object.Get("kind").Text(), listedKind)
	if kind == "" || !object.IsMap() {
		in.refusals = append(in.refusals, cure.With(fmt.Errorf("%s: this is no Kubernetes object, since it has no `kind`", in.document),
			"Give `kube inject` what you would give `kubectl apply`"))
		return object
	}
	if object.Get("items").IsList() {
		items := object.Get("items").Items()
		for i, item := range items {
			items[i] = in.object(item, strings.TrimSuffix(kind, "List"))
		}
		return object.With("items", manifest.List(items...))
	}
	name := cmp.Or(object.Get("metadata", "name").Text(), strings.TrimSuffix(object.Get("metadata", "generateName").Text(), "-"))
	here := place{in: in, workload: strings.ToLower(kind) + "/" + name}
	path, hasPod := templatePath(kind)
	builtIn := isBuiltIn(object.Get("apiVersion").Text())
	if !builtIn || !hasPod {
		return in.search(object, here, builtIn)
	}
	claims := object.Get("spec", "volumeClaimTemplates").Items()
	return object.WithPath(path, in.template(object.Get(path...), claims, here.at(path...)))
}

func isBuiltIn(apiVersion string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
}

// search confines the pod templates in an object of any other kind. It refuses
// other signs of containers, for which a controller would make unconfined pods.
func (in *injector) search(value *manifest.Value, here place, builtIn bool) *manifest.Value {
	if value.IsList() {
		items := value.Items()
		for i, item := range items {
			items[i] = in.search(item, here.item(strconv.Itoa(i)), builtIn)
		}
		return manifest.List(items...)
	}
	for _, key := range value.Keys() {
		child := value.Get(key)
		field := here.at(key)
		switch {
		case field.path == "metadata", field.path == "status":
		case strings.HasSuffix(strings.ToLower(key), "template") && child.Get("spec", "containers").IsList():
			field.note("is confined, but Postern does not know this kind; check that its pods have the gateway")
			value = value.With(key, in.template(child, value.Get("volumeClaimTemplates").Items(), field))
		case key == "containers" && child.IsList(), key == "image" && !builtIn:
			field.refuse("is outside any pod template, so its pods would not be confined",
				"Keep this object in another file, and label its namespace if its pods should be confined")
		case child.IsMap(), child.IsList():
			value = value.With(key, in.search(child, field, builtIn))
		}
	}
	return value
}
