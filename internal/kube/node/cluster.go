package node

import (
	"net/netip"

	"github.com/postern/postern/internal/sys/atomicfile"
)

// Cluster is what the API server last said about addresses. With it, an agent
// can start again and serve its pods while the API server is down.
type Cluster struct {
	Services []netip.Prefix `json:"services"`
	// Pods are the ranges of this node's pods.
	Pods []netip.Prefix `json:"pods"`
	// Servers are the API server's addresses, and Node this node's.
	Servers []netip.Addr `json:"servers"`
	Node    []netip.Addr `json:"node"`
}

// Cluster returns what SaveCluster was last given.
func (f Folder) Cluster() (Cluster, error) { return readNote[Cluster](f.Path("cluster.json")) }

// SaveCluster replaces the note.
func (f Folder) SaveCluster(cluster Cluster) error {
	return writeNote(f.Path("cluster.json"), cluster, atomicfile.Options{})
}
