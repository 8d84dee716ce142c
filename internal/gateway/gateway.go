// Package gateway serves one network namespace. It runs the resolver, the proxy
// and the capture of refused packets on that namespace's sockets.
//
// A Gateway knows no session and keeps no state outside itself, so one process
// can run several. They then share one Limits.
package gateway

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"

	"github.com/postern/postern/capture"
	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/cluster"
	"github.com/postern/postern/internal/gateway/inspect/model"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// Limits bound what all the gateways of a process use together, since they
// share its descriptors and its memory.
type Limits struct {
	Proxy       *proxy.Limits
	Resolver    *dnsguard.Limits
	Published   publish.Limits
	ModelBodies *model.Memory
}

// NewLimits returns the limits for one process.
func NewLimits() Limits {
	return Limits{
		Proxy:       proxy.NewLimits(),
		Resolver:    dnsguard.NewLimits(),
		Published:   publish.NewLimits(),
		ModelBodies: model.NewMemory(),
	}
}

// Config says what a Gateway enforces, and where it reports.
type Config struct {
	// Rules returns the policy in force. It is asked for every decision.
	Rules          func() *ruleset.Set
	SyntheticRange netip.Prefix
	Upstreams      map[event.Proto]proxy.Upstream
	Roots          func(server string) *x509.CertPool
	Inspection     proxy.Inspection
	Limits         Limits
	// LocalhostPorts are the ports of the task's localhost that stand for the same ports of ruleset.HostName.
	LocalhostPorts []uint16

	Asking Asking
	// Cluster is the way out for a gateway in a pod. It is nil for any other.
	Cluster *cluster.Network

	// Tool names the tool whose box this serves, for the replies to refused requests. It is "" for the task's.
	Tool   string
	Events event.Sink
	Meter  *proxy.Meter
	// Capture takes the refused packets.
	Capture io.Writer
	// Denials returns the text that a task can fetch about its own refusals.
	Denials func() string
	// Stderr takes the stack of a panic.
	Stderr io.Writer
}

func (c Config) reply(e event.Event) string {
	e.Tool = c.Tool
	return notice.Reply(e)
}

// Asking lets the user decide about hosts that no rule lists. With the zero value, they are refused at once.
type Asking struct {
	// Hold is proxy.Config.Ask.
	Hold func(ctx context.Context, attempt event.Event) (detail string)
	// Lookups is dnsguard.Guard.Unlisted.
	Lookups event.Sink
}

// Gateway serves one Network until it is closed.
type Gateway struct {
	proxy         *proxy.Proxy
	servers       sync.WaitGroup
	stopListening func()
	stopCapture   context.CancelFunc
	drops         *dropWatch
	searches      *cluster.Searches // nil outside a pod

	failed  chan struct{} // closed after failure is set
	failure error
}

// Start starts serving. The Network stays the caller's to close, after the Gateway.
func Start(config Config, network Network) (*Gateway, error) {
	pool, err := newPool(config.SyntheticRange, network)
	if err != nil {
		return nil, err
	}
	sockets := network.Sockets
	for _, port := range config.LocalhostPorts {
		listeners, err := sockets.ListenOnLocalhost(port)
		if err != nil {
			return nil, err
		}
		sockets.Proxy = slices.Concat(sockets.Proxy, listeners)
	}
	host, err := ruleset.ParseHost(ruleset.HostName)
	if err != nil {
		return nil, err
	}
	names := func(addr netip.Addr) (ruleset.Host, bool) {
		isLocalhost := addr.IsLoopback() || addr == network.Localhost
		if isLocalhost && len(config.LocalhostPorts) > 0 { // No other listener gets such a connection.
			return host, true
		}
		return pool.Name(addr)
	}
	processes, allowedProcesses := network.processFinders()
	g := &Gateway{stopListening: sockets.StopListening, failed: make(chan struct{})}
	proxyConfig := proxy.Config{
		Rules:            config.Rules,
		Names:            names,
		Events:           config.Events,
		Processes:        processes,
		AllowedProcesses: allowedProcesses,
		Explain:          config.reply,
		Ask:              config.Asking.Hold,
		LeastPatience:    network.LeastPatience,
		Denials:          config.Denials,
		Upstreams:        config.Upstreams,
		Roots:            config.Roots,
		Siblings:         network.Siblings,
		Inspection:       config.Inspection,
		Limits:           config.Limits.Proxy,
		Meter:            config.Meter,
		Stderr:           config.Stderr,
	}
	resolver := &dnsguard.Guard{
		Rules:     config.Rules,
		Pool:      pool,
		Events:    config.Events,
		Processes: processes,
		Unlisted:  config.Asking.Lookups,
		Hostname:  network.Hostname,
		Aliases:   network.Aliases,
		Search:    network.Search,
		Limits:    config.Limits.Resolver,
		Stderr:    config.Stderr,
	}
	if config.Cluster != nil {
		g.searches = config.Cluster.FoldSearches(config.Events)
		resolver.Events = g.searches
		if config.Asking.Lookups != nil {
			resolver.Unlisted = g.searches.EndedBy(config.Asking.Lookups)
		}
		resolver.Outside = config.Cluster.ForResolver()
		proxyConfig.Outside = config.Cluster.ForProxy()
	}
	g.startProxy(sockets, proxyConfig)
	g.startResolver(sockets, resolver)
	g.startCapture(capture.Config{
		Log:       sockets.Log,
		Refused:   sockets.Refused,
		File:      config.Capture,
		Events:    config.Events,
		Processes: processes,
		Stderr:    config.Stderr,
	})
	g.drops = watchDrops(sockets.Dropped, config.Events)
	return g, nil
}

// newPool returns the synthetic addresses, with those that the task already knows.
func newPool(syntheticRange netip.Prefix, network Network) (*dnsguard.Pool, error) {
	pool, err := dnsguard.NewPool(syntheticRange)
	if err != nil || network.KnownAddresses == nil {
		return pool, err
	}
	return pool, cure.With(pool.Remember(network.KnownAddresses), "Restart the container")
}

func (g *Gateway) startProxy(sockets Sockets, config proxy.Config) {
	g.proxy = proxy.New(config)
	for _, listener := range sockets.Proxy {
		g.servers.Go(func() { g.proxy.Serve(listener) })
	}
}

func (g *Gateway) startResolver(sockets Sockets, resolver *dnsguard.Guard) {
	for _, listener := range sockets.DNSStreams {
		g.servers.Go(func() { resolver.ServeStreams(listener) })
	}
	for _, conn := range sockets.DNSPackets {
		g.servers.Go(func() { resolver.ServePackets(conn) })
	}
}

func (g *Gateway) startCapture(config capture.Config) {
	ctx, stop := context.WithCancel(context.Background())
	g.stopCapture = stop
	g.servers.Go(func() {
		if err := capture.Run(ctx, config); err != nil {
			g.failure = fmt.Errorf("the record may lack refused packets: %w", err)
			close(g.failed)
		}
	})
}

// Failed is closed when the Gateway can no longer record every refusal. The
// task must then be ended, and Close returns the cause.
func (g *Gateway) Failed() <-chan struct{} { return g.failed }

// Close records what is still queued and ends every connection. The Network
// must still be there, for the last reading of its counters.
func (g *Gateway) Close() error {
	g.stopCapture()
	g.stopListening()
	g.drops.close()
	g.servers.Wait()
	if g.searches != nil {
		g.searches.Close()
	}
	g.proxy.Close()
	return g.failure
}
