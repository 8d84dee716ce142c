// Package kube has the names on which a pod, its gateway, the node and the Helm
// chart agree. Manifests in users' repositories hold them, so none may change.
package kube

// What the injector adds to a pod.
const (
	// Gateway is the name of the gateway's container, the first of the init containers.
	Gateway = "postern"
	// Driver is the CSI driver of LinkVolume. A pod is confined if it has a volume of this driver.
	Driver = "link.postern.internal"
	// WorkloadAttribute is the attribute of LinkVolume that names the pod's workload, such as "job/build".
	WorkloadAttribute = "workload"
	// InjectLabel, with the value "enabled" on a namespace, confines every pod there.
	InjectLabel = "postern.internal/inject"
)

// The volumes that only the gateway mounts, and where.
const (
	// LinkVolume leads to the node agent.
	LinkVolume = "postern-link"
	LinkDir    = "/run/postern-link"
	// StateVolume is an emptyDir for what must outlast a restart of the gateway.
	StateVolume = "postern-state"
	StateDir    = "/var/lib/postern"
	// PolicyVolume has PolicyFile from a ConfigMap.
	PolicyVolume = "postern-policy"
	PolicyDir    = "/etc/postern-policy"
	PolicyFile   = "policy.yaml"
	// RegistriesFile is beside PolicyFile if that has a package preset. See package registries.
	RegistriesFile = "registries.json"
	// TaskEnvVolume has a file for each variable that the task gets from the policy's second ConfigMap.
	TaskEnvVolume = "postern-task-env"
	TaskEnvDir    = "/etc/postern-task-env"
	// SecretsVolume has a file for each key of the Secrets that hold credentials.
	SecretsVolume = "postern-secrets"
	SecretsDir    = "/run/postern-secrets" //nolint:gosec // It is a folder's name.
	// RecordsDir is where the gateway mounts a volume of the user's for the record.
	RecordsDir = "/var/lib/postern-records"
)

// HandoutVolume is an emptyDir with the CA certificate and the trust bundles. The task mounts it read-only.
const (
	HandoutVolume = "postern-handout"
	HandoutDir    = "/run/postern"
)

// The gateway's variables.
const (
	// PolicyVariable holds the text of a policy file that was given to the injector.
	PolicyVariable = "POSTERN_POLICY_TEXT"
	// RegistriesVariable is RegistriesFile for a pod whose policy is in no ConfigMap.
	RegistriesVariable = "POSTERN_REGISTRIES"
	// TaskEnvVariable is the injector's note of the variables that it gave the task, so that it can replace them.
	TaskEnvVariable = "POSTERN_TASK_ENV"
	// OwnEnvVariable has a line such as "task HOME LANG" for each container with an `env`, if the policy is in a ConfigMap.
	OwnEnvVariable = "POSTERN_OWN_ENV"
)

// CountsFile is the file in LinkDir in which the gateway keeps its pod's counts for the node agent.
const CountsFile = "counts.json"

// Pod identifies a confined pod. The kubelet vouches for all but Workload, which the pod's author chose.
type Pod struct {
	UID       string `json:"uid"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Workload  string `json:"workload,omitempty"`
}
