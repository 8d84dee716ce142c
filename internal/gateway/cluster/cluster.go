// Package cluster is a Kubernetes cluster's network, as a pod's gateway sees it. The
// gateway shares the task's closed namespace, so all its own dials and lookups go through here.
package cluster

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// dialTimeout is long enough for the node agent to restart.
const dialTimeout = 30 * time.Second

// Dial connects over the link that was taken from the pod.
type Dial = func(context.Context, netip.AddrPort) (*net.TCPConn, error)

// Ranges reports whether an address is among those of the cluster's Services and pods, and whether it is guarded. It may be both.
type Ranges func(netip.Addr) (reachable, guarded bool)

// Network reaches the cluster and the world.
type Network struct {
	// Search is the pod's search list.
	Search []string
	// domain is the cluster's, such as "cluster.local", or "" if the pod does not use the cluster's DNS.
	domain   string
	resolver resolver
	ranges   Ranges
}

// New takes the pod's resolv.conf as the kubelet wrote it.
func New(resolvConf []byte, dial Dial, ranges Ranges) (*Network, error) {
	config, err := dns.ClientConfigFromReader(bytes.NewReader(resolvConf))
	if err != nil {
		return nil, err
	}
	n := &Network{Search: dnsguard.SearchDomains(bytes.NewReader(resolvConf)), ranges: ranges}
	n.resolver.dial = dial
	n.resolver.lookups = make(map[string]*lookup)
	for _, server := range config.Servers {
		addr, err := netip.ParseAddr(server)
		if err == nil {
			n.resolver.servers = append(n.resolver.servers, netip.AddrPortFrom(addr, 53))
		}
	}
	if len(n.resolver.servers) == 0 {
		return nil, errors.New("the pod's /etc/resolv.conf names no name server")
	}
	// The kubelet starts the list with NAMESPACE.svc.DOMAIN, svc.DOMAIN and DOMAIN.
	if len(n.Search) >= 3 && n.Search[1] == "svc."+n.Search[2] {
		n.domain = n.Search[2]
	}
	return n, nil
}

// ForProxy returns the Network in the form that a proxy takes.
func (n *Network) ForProxy() *proxy.Outside {
	return &proxy.Outside{Dial: n.Dial, Resolve: n.Resolve, IsOwn: n.IsOwn, IsShortFor: n.isShortFor}
}

// ForResolver returns the Network in the form that a dnsguard.Guard takes.
func (n *Network) ForResolver() *dnsguard.Outside {
	return &dnsguard.Outside{Servers: n.resolver.servers, Dial: n.resolver.dial, Exists: n.exists}
}

// Dial connects to HOST:PORT. It asks no rule.
func (n *Network) Dial(ctx context.Context, address string) (*net.TCPConn, error) {
	target, err := ruleset.ParseTarget(address, 0)
	if err != nil {
		return nil, err
	}
	addrs := []netip.Addr{target.Host.Addr()}
	if target.Host.Name() != "" {
		_, addrs, err = n.find(ctx, target.Host.Name())
	}
	for _, addr := range addrs {
		var conn *net.TCPConn
		conn, err = n.resolver.dial(ctx, netip.AddrPortFrom(addr, target.Port))
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// exists reports whether the name servers know a full name.
func (n *Network) exists(ctx context.Context, host ruleset.Host) (bool, error) {
	found, err := n.resolver.lookUp(ctx, host.Name())
	return found.exists, err
}

// IsOwn reports whether an address is the cluster's. Some clusters take theirs from public ranges.
func (n *Network) IsOwn(addr netip.Addr) bool {
	reachable, guarded := n.ranges(addr)
	return reachable || guarded
}

// find returns the full name that a name stands for, and its addresses.
func (n *Network) find(ctx context.Context, name string) (string, []netip.Addr, error) {
	for _, full := range n.meaningsOf(name) {
		found, err := n.resolver.lookUp(ctx, full)
		if err != nil || len(found.addrs) > 0 {
			return full, found.addrs, err
		}
	}
	return "", nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

// meaningsOf returns the full names to try, in order. Unlike a pod's resolver, it tries a name with a
// dot first as it stands, so that a Service "example" in a namespace "com" cannot take a rule's place.
func (n *Network) meaningsOf(name string) []string {
	if n.isInCluster(name) {
		return []string{name}
	}
	if n.domain != "" && strings.HasSuffix(name, ".svc") {
		return []string{name + "." + n.domain}
	}
	var names []string
	hasDot := strings.Contains(name, ".")
	for _, domain := range n.Search {
		if !hasDot || n.isInCluster(domain) {
			names = append(names, name+"."+domain)
		}
	}
	if hasDot {
		return slices.Insert(names, 0, name)
	}
	return append(names, name)
}

func (n *Network) isInCluster(name string) bool {
	return n.domain != "" && strings.HasSuffix(name, "."+n.domain)
}

// isShortFor is true for "web" and "web.shop.svc.cluster.local" in the namespace "shop", and the like.
func (n *Network) isShortFor(short, full ruleset.Host) bool {
	domain, isStart := strings.CutPrefix(full.Name(), short.Name()+".")
	return isStart && n.isInCluster("."+domain) && slices.Contains(n.Search, domain)
}
