package inject

import (
	"slices"
	"strings"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/inject/manifest"
)

// tokenDir is where Kubernetes puts the service account's token, in each container that has no mount there.
const tokenDir = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // It is a folder's name.

// gatewayDefaults are the fields that a user may change in the manifest afterwards.
const gatewayDefaults = `
startupProbe:
  exec:
    command: [postern, kube, health]
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
`

// gateway returns the gateway's container. Of an earlier one, it keeps all that the options do not decide.
func (p *pod) gateway(tasks []*manifest.Value) *manifest.Value {
	args := []string{"kube", "gateway"}
	for _, flag := range p.Flags {
		args = append(args, escape(flag))
	}
	container := p.earlier.
		With("name", manifest.Text(kube.Gateway)).
		With("image", manifest.Text(p.Image)).
		With("args", manifest.Texts(args...)).
		With("restartPolicy", manifest.Text("Always"))
	container = renew(container, "env", p.gatewayVariables(tasks), nameOf, func(v *manifest.Value) bool {
		return slices.Contains([]string{kube.PolicyVariable, kube.RegistriesVariable, kube.TaskEnvVariable, kube.OwnEnvVariable}, nameOf(v))
	})
	defaults := manifest.MustParse(gatewayDefaults)
	for _, key := range defaults.Keys() {
		if !container.Get(key).IsSet() {
			container = container.With(key, defaults.Get(key))
		}
	}
	container = container.With("resources", p.resources(tasks))
	return renew(container, "volumeMounts", p.gatewayMounts(), mountPathOf, func(m *manifest.Value) bool {
		return isOwnVolume(m) || mountPathOf(m) == kube.RecordsDir || mountPathOf(m) == tokenDir
	})
}

func (p *pod) gatewayVariables(tasks []*manifest.Value) []*manifest.Value {
	var variables []*manifest.Value
	if p.PolicyText != "" {
		variables = append(variables, variable(kube.PolicyVariable, p.PolicyText))
	}
	if p.Registries != "" {
		variables = append(variables, variable(kube.RegistriesVariable, p.Registries))
	}
	var notes string
	for _, v := range p.taskVariables() {
		notes += noteOf(v) + "\n"
	}
	if notes != "" {
		variables = append(variables, reference(kube.TaskEnvVariable).With("value", manifest.Text(notes)))
	}
	own := p.ownVariables(tasks)
	if p.ConfigMap != "" && own != "" {
		variables = append(variables, variable(kube.OwnEnvVariable, own))
	}
	return variables
}

// ownVariables returns the text of kube.OwnEnvVariable.
func (p *pod) ownVariables(tasks []*manifest.Value) string {
	var lines string
	for _, task := range tasks {
		var names []string
		for _, v := range task.Get("env").Items() {
			if _, isAdded := p.Variables[nameOf(v)]; !isAdded {
				names = append(names, nameOf(v))
			}
		}
		if len(names) > 0 {
			lines += nameOf(task) + " " + strings.Join(names, " ") + "\n"
		}
	}
	return lines
}

func (p *pod) gatewayMounts() []*manifest.Value {
	mounts := []*manifest.Value{
		mount(kube.LinkVolume, kube.LinkDir),
		mount(kube.StateVolume, kube.StateDir),
		mount(kube.HandoutVolume, kube.HandoutDir),
	}
	if p.ConfigMap != "" {
		mounts = append(mounts, readOnly(mount(kube.PolicyVolume, kube.PolicyDir)), readOnly(mount(kube.TaskEnvVolume, kube.TaskEnvDir)))
	}
	if len(p.Secrets) > 0 {
		mounts = append(mounts, readOnly(mount(kube.SecretsVolume, kube.SecretsDir)))
	}
	mounts = append(mounts, readOnly(mount(kube.HandoutVolume, tokenDir)))
	if p.RecordVolume != "" {
		mounts = append(mounts, mount(p.RecordVolume, kube.RecordsDir))
	}
	return mounts
}

func (p *pod) volumes() []*manifest.Value {
	link := manifest.Map("driver", manifest.Text(kube.Driver)).
		With("volumeAttributes", manifest.Map(kube.WorkloadAttribute, manifest.Text(p.here.workload)))
	volumes := []*manifest.Value{
		reference(kube.LinkVolume).With("csi", link),
		reference(kube.StateVolume).With("emptyDir", manifest.EmptyMap()),
		reference(kube.HandoutVolume).With("emptyDir", manifest.EmptyMap()),
	}
	if p.ConfigMap != "" {
		volumes = append(volumes,
			reference(kube.PolicyVolume).With("configMap", reference(p.ConfigMap)),
			reference(kube.TaskEnvVolume).With("configMap", reference(p.ConfigMap+envSuffix)))
	}
	var sources []*manifest.Value
	for _, secret := range p.Secrets {
		sources = append(sources, manifest.Map("secret", reference(secret)))
	}
	if len(sources) > 0 {
		volumes = append(volumes, reference(kube.SecretsVolume).With("projected", manifest.Map("sources", manifest.List(sources...))))
	}
	return volumes
}

// flagsOf returns the flags of `kube inject` that gave a pod its gateway, apart from the image.
func flagsOf(spec *manifest.Value) []string {
	gateway := named(spec.Get("initContainers"), kube.Gateway)
	var flags []string
	for _, arg := range gateway.Get("args").Items() {
		if strings.HasPrefix(arg.Text(), "-") {
			flags = append(flags, arg.Text())
		}
	}
	if named(gateway.Get("env"), kube.PolicyVariable) != nil {
		flags = append(flags, "--policy")
	}
	if volume := named(spec.Get("volumes"), kube.PolicyVolume); volume != nil {
		flags = append(flags, "--policy-configmap="+nameOf(volume.Get("configMap")))
	}
	for _, source := range named(spec.Get("volumes"), kube.SecretsVolume).Get("projected", "sources").Items() {
		flags = append(flags, "--secret="+nameOf(source.Get("secret")))
	}
	for _, m := range gateway.Get("volumeMounts").Items() {
		if mountPathOf(m) == kube.RecordsDir {
			flags = append(flags, "--record-volume="+nameOf(m))
		}
	}
	return flags
}

// isOwnVolume reports whether a volume, or a mount of one, has one of Postern's names.
func isOwnVolume(volume *manifest.Value) bool {
	names := []string{kube.LinkVolume, kube.StateVolume, kube.HandoutVolume, kube.PolicyVolume, kube.TaskEnvVolume, kube.SecretsVolume}
	return slices.Contains(names, nameOf(volume))
}

// escape keeps the kubelet from expanding $(NAME) and $$ in an argument or a variable.
func escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func variable(name, value string) *manifest.Value {
	return reference(name).With("value", manifest.Text(escape(value)))
}

func reference(name string) *manifest.Value { return manifest.Map("name", manifest.Text(name)) }

func mount(volume, dir string) *manifest.Value {
	return reference(volume).With("mountPath", manifest.Text(dir))
}

func readOnly(mount *manifest.Value) *manifest.Value {
	return mount.With("readOnly", manifest.Bool(true))
}
