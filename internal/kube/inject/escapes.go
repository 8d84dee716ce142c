package inject

import (
	"slices"
	"strings"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/inject/manifest"
)

// This file refuses what could undo the confinement. The chart's admission
// policy refuses the same, and testdata/hostile.yaml holds both to it.

const (
	removeIt    = "Remove it"
	leaksSecret = "would give the task a Secret that holds the gateway's credentials"
	ownSecret   = "Keep what the task may read in another Secret"
)

// isHarmless reports whether a capability is one that runtimes grant by
// default, or one that reaches no further than the container's own processes.
func isHarmless(capability string) bool {
	switch strings.TrimPrefix(strings.ToUpper(capability), "CAP_") {
	case "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "NET_RAW",
		"SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_PTRACE", "IPC_LOCK", "SYS_NICE":
		return true
	}
	return false
}

// checkNetworks refuses the annotations with which Multus gives a pod a link that Postern's plugin never sees.
func checkNetworks(annotations *manifest.Value, here place) {
	for _, key := range []string{"k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network"} {
		if annotations.Get(key) != nil {
			here.item(key).refuse("would give the pod a network beside the gateway", removeIt)
		}
	}
}

func (p *pod) checkConfinement() {
	for _, shared := range []struct{ field, problem string }{
		{"hostNetwork", "would give the task the node's network"},
		{"hostPID", "would let the task reach the node's processes"},
		{"hostIPC", "would let the task reach the memory that the node's processes share"},
		{"shareProcessNamespace", "would let the task read the gateway's memory and files"},
	} {
		if p.spec.Get(shared.field).IsOn() {
			p.here.at(shared.field).refuse(shared.problem, removeIt)
		}
	}
	for _, volume := range p.spec.Get("volumes").Items() {
		if !isOwnVolume(volume) {
			p.checkVolume(volume, p.here.at("volumes").item(nameOf(volume)))
		}
	}
	for _, list := range containerLists() {
		for _, container := range p.spec.Get(list).Items() {
			here := p.here.at(list).item(nameOf(container))
			checkPrivileges(container.Get("securityContext"), here.at("securityContext"))
			if nameOf(container) != kube.Gateway {
				p.checkTask(container, here)
			} else if container.Get("command").IsSet() {
				here.at("command").refuse("would run another program as the gateway", removeIt)
			}
		}
	}
}

func (p *pod) checkVolume(volume *manifest.Value, here place) {
	if volume.Get("hostPath").IsSet() {
		here.at("hostPath").refuse("could lead to the node's sockets and to other pods' files", "Use a persistentVolumeClaim or an emptyDir")
	}
	if volume.Get("csi", "driver").Text() == kube.Driver {
		here.at("csi", "driver").refuse("would let the task take the gateway's place", "Remove the volume")
	}
	if p.isCredential(volume.Get("secret", "secretName")) {
		here.at("secret").refuse(leaksSecret, ownSecret)
	}
	for _, source := range volume.Get("projected", "sources").Items() {
		if p.isCredential(source.Get("secret", "name")) {
			here.at("projected").refuse(leaksSecret, ownSecret)
		}
	}
	claim := volume.Get("persistentVolumeClaim", "claimName")
	recordClaim := named(p.spec.Get("volumes"), p.RecordVolume).Get("persistentVolumeClaim", "claimName")
	if claim.IsSet() && claim.Equal(recordClaim) && nameOf(volume) != p.RecordVolume {
		here.at("persistentVolumeClaim").refuse("is the record's claim, so the task could change the record", "Give the record a claim of its own")
	}
}

func checkPrivileges(context *manifest.Value, here place) {
	if context.Get("privileged").IsOn() {
		here.at("privileged").refuse("would let the container leave the pod's network", removeIt)
	}
	for _, capability := range context.Get("capabilities", "add").Items() {
		if !isHarmless(capability.Text()) {
			here.at("capabilities", "add").refuse("has "+capability.Text()+", which reaches beyond the container", "Remove that capability")
		}
	}
}

func (p *pod) checkTask(container *manifest.Value, here place) {
	for _, m := range container.Get("volumeMounts").Items() {
		field := here.at("volumeMounts").item(nameOf(m))
		switch {
		case nameOf(m) == kube.HandoutVolume && !m.Get("readOnly").IsOn():
			field.refuse("would let the task write where the gateway does", "Add `readOnly: true`")
		case nameOf(m) != kube.HandoutVolume && isOwnVolume(m):
			field.refuse("is a volume that only the gateway may mount", removeIt)
		case p.RecordVolume != "" && nameOf(m) == p.RecordVolume:
			field.refuse("would let the task reach the record", "Give the record a volume of its own")
		}
	}
	for _, v := range container.Get("env").Items() {
		if p.isCredential(v.Get("valueFrom", "secretKeyRef", "name")) {
			here.at("env").item(nameOf(v)).refuse(leaksSecret, ownSecret)
		}
	}
	for _, source := range container.Get("envFrom").Items() {
		if p.isCredential(source.Get("secretRef", "name")) {
			here.at("envFrom").refuse(leaksSecret, ownSecret)
		}
	}
	if container.Get("targetContainerName").Text() == kube.Gateway {
		here.at("targetContainerName").refuse("would let the container read the gateway's memory and files", "Name another container")
	}
}

func (p *pod) isCredential(secret *manifest.Value) bool {
	return slices.Contains(p.Secrets, secret.Text())
}
