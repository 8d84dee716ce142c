// Package pod is the tier of `postern kube gateway`. It serves a Kubernetes pod from
// inside, as its first container, with sockets that it borrows from the node agent.
package pod
