// Package keeper is the process that stays with a container's network
// namespace while supervisors come and go, and the supervisor's end of it.
//
// For attach, the keeper is started on demand and holds the container's links;
// they would vanish with a supervisor that was killed. For a sidecar, it is the
// service that owns the namespace. For a pod, it is a part of the node agent. Each
// lends the namespace's sockets to one supervisor at a time. It decides nothing and
// reads no policy.
//
// A supervisor connects and sends one request. The keeper answers with a
// Report. After a request to serve, the connection stays open for more Reports,
// and the supervisor holds a Lease.
package keeper

import (
	"net/netip"
	"time"
)

// version is the protocol's. A keeper may be older or newer than the supervisor
// that finds it, so the messages here and those of netns.Holder must not change
// within a version. testdata/protocol-1.jsonl has a sample of each.
const version = 1

type verb string

const (
	// verbServe comes with a socket for the netns.Holder and, for attach, a pidfd.
	// A pod's gateway that has outlived its keeper adds the sockets that it was lent.
	verbServe verb = "serve"
	// verbDetach asks for the container's own network back.
	verbDetach verb = "detach"
	// verbDrop comes with the addresses of links that the engine has disconnected.
	verbDrop verb = "drop"
)

type request struct {
	Version int          `json:"v"`
	Verb    verb         `json:"verb"`
	Ports   Ports        `json:"ports,omitzero"`
	Addrs   []netip.Addr `json:"addrs,omitempty"`
}

// Ports are those that an engine forwards to a container.
type Ports struct {
	TCP []uint16 `json:"tcp,omitempty"`
	UDP []uint16 `json:"udp,omitempty"`
}

// Report is what a keeper says. The first answers the request, with the
// address map for verbServe; later ones tell of changes.
type Report struct {
	Error string `json:"error,omitempty"`
	// Closed is when this request closed the container; zero if it was closed already.
	Closed time.Time `json:"closed,omitzero"`
	// Links are the names of the container's links that the keeper holds.
	Links []string `json:"links,omitempty"`
	// LinksLost says that an earlier keeper died with the links.
	LinksLost bool `json:"links_lost,omitempty"`
	// Hostname and Search are a sidecar's, which the engine gives the task too.
	Hostname string   `json:"hostname,omitempty"`
	Search   []string `json:"search,omitempty"`
	// Pod, Addrs and Cluster are a pod's. Its keeper sends no address map, and a Report for each new Cluster.
	Pod     Identity     `json:"pod,omitzero"`
	Addrs   []netip.Addr `json:"addrs,omitempty"`
	Cluster Cluster      `json:"cluster,omitzero"`
	// End asks the supervisor to close its Lease.
	End End `json:"end,omitempty"`
}

// Identity says which pod a keeper keeps. It has the fields of kube.Pod, so each converts to the other.
type Identity struct {
	UID       string `json:"uid"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Workload  string `json:"workload,omitempty"`
}

// Cluster is what a node knows of its cluster's addresses.
type Cluster struct {
	// Reachable has the addresses of Services and pods, to which a cluster's name may lead.
	Reachable []netip.Prefix `json:"reachable,omitempty"`
	// Guarded has those of the API server and the nodes. They may lie within Reachable.
	Guarded []netip.Prefix `json:"guarded,omitempty"`
	// Bridges stand for more addresses of nodes, which are too many to list.
	Bridges []Bridges `json:"bridges,omitempty"`
}

// End is why a Lease is over.
type End string

const (
	// Stopped says that the container, or a sidecar's keeper, has stopped.
	Stopped End = "stopped"
	// Detached says that the container is about to get its own network back.
	Detached End = "detached"
)
