package inject

import (
	"slices"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/inject/manifest"
)

// containerLists are the fields of a pod's spec that hold containers.
func containerLists() []string {
	return []string{"initContainers", "containers", "ephemeralContainers"}
}

// checkShape reports whether every field that the injector adds to is a list of maps, so that it overwrites nothing.
func checkShape(spec *manifest.Value, here place) bool {
	before := len(here.in.refusals)
	if !spec.Get("containers").IsSet() || spec.Get("containers").Equal(manifest.List()) {
		here.at("containers").refuse("is missing", "Check the spelling and the indentation. Give `kube inject` whole objects, not patches")
	}
	checkList(spec.Get("volumes"), here.at("volumes"))
	for _, list := range containerLists() {
		checkList(spec.Get(list), here.at(list))
		for _, container := range spec.Get(list).Items() {
			for _, key := range []string{"env", "envFrom", "volumeMounts"} {
				checkList(container.Get(key), here.at(list).item(nameOf(container)).at(key))
			}
		}
	}
	return len(here.in.refusals) == before
}

func checkList(list *manifest.Value, here place) {
	isNoMap := func(item *manifest.Value) bool { return !item.IsMap() }
	if list.IsSet() && (!list.IsList() || slices.ContainsFunc(list.Items(), isNoMap)) {
		here.refuse("is not a list of objects", `Write each item as "- KEY: VALUE"`)
	}
}

// checkNames refuses containers and volumes of the user's that have Postern's names.
func (p *pod) checkNames() {
	const problem = "has a name that Postern needs for its own"
	for _, list := range containerLists() {
		for _, container := range p.spec.Get(list).Items() {
			if nameOf(container) == kube.Gateway && container != p.earlier {
				p.here.at(list).item(kube.Gateway).refuse(problem, "Rename the container")
			}
		}
	}
	for _, volume := range p.spec.Get("volumes").Items() {
		if isOwnVolume(volume) && p.earlier == nil {
			p.here.at("volumes").item(nameOf(volume)).refuse(problem, "Rename the volume")
		}
	}
}

func (p *pod) checkRecordVolume(claims []*manifest.Value) {
	isClaimed := slices.ContainsFunc(claims, func(claim *manifest.Value) bool { return nameOf(claim.Get("metadata")) == p.RecordVolume })
	volume := named(p.spec.Get("volumes"), p.RecordVolume)
	here := p.here.at("volumes").item(p.RecordVolume)
	switch {
	case p.RecordVolume == "":
	case volume == nil && !isClaimed, isOwnVolume(volume):
		here.refuse("is no volume of yours, so the record cannot go there", "Add a volume of that name to the pod, such as a persistentVolumeClaim")
	case volume.Get("emptyDir") != nil, volume.Get("ephemeral") != nil:
		here.note("ends with the pod, and so will the record on it")
	case !p.spec.Get("securityContext", "fsGroup").IsSet():
		p.here.at("securityContext", "fsGroup").note("is not set; on most volumes, the gateway needs that to write the record")
	}
}
