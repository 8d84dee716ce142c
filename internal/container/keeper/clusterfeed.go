package keeper

import (
	"reflect"
	"sync"
)

// ClusterFeed passes the latest Cluster to the keepers of any number of pods.
type ClusterFeed struct {
	mu      sync.Mutex
	cluster Cluster
	// outdated is closed when cluster is replaced.
	outdated chan struct{}
}

// NewClusterFeed returns a feed that starts with first.
func NewClusterFeed(first Cluster) *ClusterFeed {
	return &ClusterFeed{cluster: first, outdated: make(chan struct{})}
}

// Set keeps the slices of cluster. It waits for no gateway, and does nothing if nothing has changed.
func (f *ClusterFeed) Set(cluster Cluster) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if reflect.DeepEqual(cluster, f.cluster) {
		return
	}
	f.cluster = cluster
	close(f.outdated)
	f.outdated = make(chan struct{})
}

func (f *ClusterFeed) latest() (cluster Cluster, outdated <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cluster, f.outdated
}
