package inject

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/inject/manifest"
)

// pod is a pod's spec while it is being changed.
type pod struct {
	Options
	spec *manifest.Value
	here place
	// earlier is the gateway of an earlier injection, or nil.
	earlier *manifest.Value
}

// template returns a Pod or a pod template with the gateway. claims are a StatefulSet's volumeClaimTemplates.
func (in *injector) template(template *manifest.Value, claims []*manifest.Value, here place) *manifest.Value {
	in.pods++
	p := pod{Options: in.Options, spec: template.Get("spec"), here: here.at("spec")}
	if !checkShape(p.spec, p.here) {
		return template
	}
	if named(p.spec.Get("volumes"), kube.LinkVolume).Get("csi", "driver").Text() == kube.Driver {
		p.earlier = named(p.spec.Get("initContainers"), kube.Gateway)
	}
	p.Image = cmp.Or(p.Image, p.earlier.Get("image").Text())
	if p.Image == "" {
		in.lacksImage = true
	}
	p.checkNames()
	p.checkRecordVolume(claims)

	tasks := p.tasks("containers")
	initTasks := p.tasks("initContainers")
	gateway := p.gateway(slices.Concat(initTasks, tasks))
	p.spec = p.spec.With("containers", manifest.List(tasks...))
	p.switchTokenOff()
	p.spec = p.spec.With("initContainers", manifest.List(slices.Insert(initTasks, 0, gateway)...))
	p.spec = renew(p.spec, "volumes", p.volumes(), nameOf, isOwnVolume)
	p.noteDroppedFlags(template.Get("spec"))

	checkNetworks(template.Get("metadata", "annotations"), here.at("metadata", "annotations"))
	p.checkConfinement()
	return template.With("spec", p.spec)
}

// tasks returns the containers of a list, but for the gateway, with the handout and the variables.
func (p *pod) tasks(list string) []*manifest.Value {
	var tasks []*manifest.Value
	for _, container := range p.spec.Get(list).Items() {
		if container == p.earlier {
			continue
		}
		here := p.here.at(list).item(nameOf(container))
		container = p.withVariables(container, here)
		container = p.withVariablesFromConfigMap(container)
		tasks = append(tasks, withHandout(container, here))
	}
	return tasks
}

func withHandout(container *manifest.Value, here place) *manifest.Value {
	hasHandout := false
	mounts := container.Get("volumeMounts").Items()
	for _, m := range mounts {
		switch {
		case mountPathOf(m) != kube.HandoutDir:
		case nameOf(m) == kube.HandoutVolume:
			hasHandout = true
		default:
			here.at("volumeMounts").item(nameOf(m)).refuse("is at "+kube.HandoutDir+", where the task gets Postern's certificates", "Mount it elsewhere")
		}
	}
	if hasHandout {
		return container
	}
	mounts = append(mounts, readOnly(mount(kube.HandoutVolume, kube.HandoutDir)))
	return container.With("volumeMounts", manifest.List(mounts...))
}

// withVariables overwrites none of the user's own variables.
func (p *pod) withVariables(container *manifest.Value, here place) *manifest.Value {
	noted := strings.Split(named(p.earlier.Get("env"), kube.TaskEnvVariable).Get("value").Text(), "\n")
	wasAdded := func(v *manifest.Value) bool { return !v.Get("valueFrom").IsSet() && slices.Contains(noted, noteOf(v)) }
	for _, own := range container.Get("env").Items() {
		_, isNeeded := p.Variables[nameOf(own)]
		if isNeeded && !wasAdded(own) {
			here.at("env").item(nameOf(own)).refuse("is a variable that the policy sets too",
				"Remove it here. A credential goes into a Secret for --secret, and options for Java into --env")
		}
	}
	return renew(container, "env", p.taskVariables(), nameOf, wasAdded)
}

func (p *pod) taskVariables() []*manifest.Value {
	var variables []*manifest.Value
	for _, name := range slices.Sorted(maps.Keys(p.Variables)) {
		variables = append(variables, variable(name, p.Variables[name]))
	}
	return variables
}

// noteOf returns a variable's line in kube.TaskEnvVariable.
func noteOf(variable *manifest.Value) string {
	value := variable.Get("value").Text()
	if strings.Contains(value, "\n") {
		value = strconv.Quote(value)
	}
	return nameOf(variable) + "=" + value
}

func (p *pod) withVariablesFromConfigMap(container *manifest.Value) *manifest.Value {
	var sources []*manifest.Value
	if p.ConfigMap != "" {
		sources = append(sources, manifest.Map("configMapRef", reference(p.ConfigMap+envSuffix)))
	}
	configMapOf := func(source *manifest.Value) string { return nameOf(source.Get("configMapRef")) }
	earlier := nameOf(named(p.spec.Get("volumes"), kube.TaskEnvVolume).Get("configMap"))
	wasAdded := func(source *manifest.Value) bool { return earlier != "" && configMapOf(source) == earlier }
	return renew(container, "envFrom", sources, configMapOf, wasAdded)
}

func (p *pod) switchTokenOff() {
	const field = "automountServiceAccountToken"
	if p.spec.Get(field).IsSet() {
		return
	}
	p.spec = p.spec.With(field, manifest.Bool(false))
	if p.spec.Get("serviceAccountName").IsSet() {
		p.here.at(field).note("is now false; set it to true if the task needs its service account's token")
	}
}

func (p *pod) noteDroppedFlags(earlierSpec *manifest.Value) {
	kept := flagsOf(p.spec)
	dropped := slices.DeleteFunc(flagsOf(earlierSpec), func(flag string) bool { return slices.Contains(kept, flag) })
	if len(dropped) > 0 {
		p.here.at("initContainers").item(kube.Gateway).note("no longer has " + strings.Join(dropped, " ") + ", since each run replaces the earlier flags")
	}
}

// renew brings Postern's items in a list up to date, and leaves the user's in their places.
// An item that was added before is updated from the fresh one with its key, or goes. The other fresh ones come last.
func renew(parent *manifest.Value, list string, fresh []*manifest.Value,
	keyOf func(*manifest.Value) string, wasAdded func(*manifest.Value) bool,
) *manifest.Value {
	var items []*manifest.Value
	for _, item := range parent.Get(list).Items() {
		i := slices.IndexFunc(fresh, func(f *manifest.Value) bool { return keyOf(f) == keyOf(item) })
		switch {
		case !wasAdded(item):
			items = append(items, item)
		case i >= 0:
			items = append(items, overlay(item, fresh[i]))
			fresh = slices.Concat(fresh[:i], fresh[i+1:])
		}
	}
	items = append(items, fresh...)
	switch {
	case len(items) > 0:
		return parent.With(list, manifest.List(items...))
	case len(parent.Get(list).Items()) > 0:
		return parent.With(list, nil)
	}
	return parent
}

// overlay returns fresh with the fields that the user has added to old, such as a volume's sizeLimit.
func overlay(old, fresh *manifest.Value) *manifest.Value {
	if old.IsMap() && fresh.IsMap() {
		for _, key := range fresh.Keys() {
			old = old.With(key, overlay(old.Get(key), fresh.Get(key)))
		}
		return old
	}
	if !fresh.IsList() {
		return fresh
	}
	items := fresh.Items()
	for i, item := range items {
		for _, candidate := range old.Items() {
			if overlay(candidate, item).Equal(candidate) {
				items[i] = candidate
			}
		}
	}
	return manifest.List(items...)
}

func nameOf(item *manifest.Value) string { return item.Get("name").Text() }

func mountPathOf(mount *manifest.Value) string { return path.Join("/", mount.Get("mountPath").Text()) }

// named returns a list's item of that name, or nil.
func named(list *manifest.Value, name string) *manifest.Value {
	for _, item := range list.Items() {
		if nameOf(item) == name {
			return item
		}
	}
	return nil
}
