package apiserver

import (
	"context"
	"errors"
	"net/netip"
	"net/url"

	"github.com/postern/postern/internal/sys/cure"
)

// ServiceRanges returns the ranges from which Services get their addresses.
func (c *Client) ServiceRanges(ctx context.Context) ([]netip.Prefix, error) {
	type serviceCIDRs struct {
		Items []struct {
			Spec struct{ CIDRs []netip.Prefix }
		}
	}
	list, err := get[serviceCIDRs](ctx, c, "/apis/networking.k8s.io/v1/servicecidrs")
	if errors.Is(err, errNotFound) {
		return nil, cure.With(err, "Before Kubernetes 1.33, give the chart's value serviceRanges")
	}
	var ranges []netip.Prefix
	for _, item := range list.Items {
		ranges = append(ranges, item.Spec.CIDRs...)
	}
	return ranges, err
}

// ServerAddrs returns the API server's addresses: that of its Service, and those behind it.
func (c *Client) ServerAddrs(ctx context.Context) ([]netip.Addr, error) {
	type endpointSlice struct {
		Endpoints []struct{ Addresses []string }
	}
	slice, err := get[endpointSlice](ctx, c, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes")
	texts := []string{(&url.URL{Host: c.address}).Hostname()}
	for _, endpoint := range slice.Endpoints {
		texts = append(texts, endpoint.Addresses...)
	}
	return addrsAmong(texts), err
}

// Node returns a node's addresses, and the ranges of its pods if Kubernetes assigns those.
func (c *Client) Node(ctx context.Context, name string) (addrs []netip.Addr, podRanges []netip.Prefix, err error) {
	type nodeObject struct {
		Spec   struct{ PodCIDRs []netip.Prefix }
		Status struct{ Addresses []struct{ Address string } }
	}
	node, err := get[nodeObject](ctx, c, "/api/v1/nodes/"+url.PathEscape(name))
	var texts []string
	for _, entry := range node.Status.Addresses {
		texts = append(texts, entry.Address)
	}
	return addrsAmong(texts), node.Spec.PodCIDRs, err
}

// addrsAmong leaves out host names.
func addrsAmong(texts []string) []netip.Addr {
	var addrs []netip.Addr
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}
