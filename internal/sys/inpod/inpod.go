// Package inpod gives advice to a user who starts a box inside a Kubernetes pod.
package inpod

import "os"

// Here reports whether this process runs in a pod. The kubelet gives every container this variable.
func Here() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") != "" }

// NamespaceCure is what to do in a pod that cannot make a box's namespaces or mount its /proc.
const NamespaceCure = "This is a Kubernetes pod, which blocks a box by default. Confine the whole pod with `postern kube inject`,\n" +
	"or set hostUsers: false on the pod, and on the container procMount: Unmasked and seccomp and AppArmor profiles that allow user namespaces"
