package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/kube/apiserver"
	"github.com/postern/postern/internal/kube/node"
)

// refreshInterval is the mean time between two rounds of three requests.
const refreshInterval = 5 * time.Minute

// cluster tells the gateways which addresses are the cluster's. Any goroutine may use it.
type cluster struct {
	api    *apiserver.Client
	config Config
	feed   *keeper.ClusterFeed
	// announced is closed once the feed has all that must be guarded.
	announced chan struct{}

	mu sync.Mutex
	// facts is nil until the API server has answered this agent or an earlier one.
	facts *node.Cluster
}

func newCluster(api *apiserver.Client, config Config) *cluster {
	c := &cluster{api: api, config: config, feed: keeper.NewClusterFeed(keeper.Cluster{}), announced: make(chan struct{})}
	if saved, err := config.Folder.Cluster(); err == nil {
		c.facts = &saved
	}
	return c
}

// follow spreads its requests at random, since all of a cluster's agents may start at once.
func (c *cluster) follow(ctx context.Context, complain complaint) {
	var retry backoff
	for {
		err := c.refresh(ctx)
		if ctx.Err() != nil {
			return
		}
		complain(err)
		if !sleep(ctx, retry.next(err, refreshInterval)) {
			return
		}
	}
}

func (c *cluster) refresh(ctx context.Context) error {
	facts, err := c.ask(ctx)
	if err != nil {
		return fmt.Errorf("ask for the cluster's addresses: %w", err)
	}
	c.mu.Lock()
	c.facts = &facts
	c.mu.Unlock()
	return errors.Join(c.announce(), c.config.Folder.SaveCluster(facts))
}

func (c *cluster) ask(ctx context.Context) (facts node.Cluster, err error) {
	facts.Servers, err = c.api.ServerAddrs(ctx)
	if err != nil {
		return facts, err
	}
	facts.Node, facts.Pods, err = c.api.Node(ctx, c.config.Node)
	if err == nil && len(c.config.Ranges.Services) == 0 {
		facts.Services, err = c.api.ServiceRanges(ctx)
	}
	return facts, err
}

// announce passes any change on to the gateways.
func (c *cluster) announce() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	own, err := ownAddrs()
	if err != nil || c.facts == nil {
		return err
	}
	c.feed.Set(describe(*c.facts, c.config.Ranges, own))
	if !c.known() {
		close(c.announced)
	}
	return nil
}

func (c *cluster) known() bool {
	select {
	case <-c.announced:
		return true
	default:
		return false
	}
}

func (c *cluster) await(ctx context.Context) error {
	select {
	case <-c.announced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// describe takes the addresses of the node's interfaces as own.
func describe(facts node.Cluster, given Ranges, own []netip.Addr) keeper.Cluster {
	bridges := bridgesLike(own, facts.Pods, given.Pods)
	if len(given.Services) > 0 {
		facts.Services = given.Services
	}
	if len(given.Pods) > 0 {
		facts.Pods = given.Pods
	}
	// In its IPVS mode, kube-proxy gives the node the address of every Service.
	own = slices.DeleteFunc(slices.Clone(own), func(addr netip.Addr) bool {
		return slices.ContainsFunc(facts.Services, func(services netip.Prefix) bool { return services.Contains(addr) })
	})
	guarded := slices.Clone(given.Nodes)
	for _, addr := range slices.Concat(facts.Servers, facts.Node, own) {
		guarded = append(guarded, netip.PrefixFrom(addr, addr.BitLen()))
	}
	slices.SortFunc(guarded, netip.Prefix.Compare)
	return keeper.Cluster{Reachable: slices.Concat(facts.Services, facts.Pods), Guarded: slices.Compact(guarded), Bridges: bridges}
}

// bridgesLike concludes from this node to the others. Where Kubernetes gives each node a block of
// the pods' range, many CNIs give the node itself the block's first address, or its second, or both.
func bridgesLike(own []netip.Addr, ownBlocks, podRanges []netip.Prefix) []keeper.Bridges {
	var bridges []keeper.Bridges
	for _, block := range ownBlocks {
		i := slices.IndexFunc(podRanges, block.Overlaps)
		for offset, addr := range []netip.Addr{block.Addr(), block.Addr().Next()} {
			if i >= 0 && slices.Contains(own, addr) {
				bridges = append(bridges, keeper.Bridges{Pods: podRanges[i], BlockBits: block.Bits(), Offset: offset})
			}
		}
	}
	return bridges
}

// ownAddrs leaves out loopback and link-local addresses, which every gateway refuses anyway.
func ownAddrs() ([]netip.Addr, error) {
	all, err := net.InterfaceAddrs()
	var addrs []netip.Addr
	for _, each := range all {
		prefix, err := netip.ParsePrefix(each.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs, err
}

// backoff spaces out the requests to an API server that fails.
type backoff struct{ pause time.Duration }

// next returns about usual after a success, and otherwise twice as much each time, up to a minute.
func (b *backoff) next(outcome error, usual time.Duration) time.Duration {
	b.pause = min(max(2*b.pause, retryInterval), time.Minute)
	mean := b.pause
	if outcome == nil {
		b.pause = 0
		mean = usual
	}
	return mean/2 + rand.N(mean) //nolint:gosec // It only spreads load.
}
