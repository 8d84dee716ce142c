package supervisor

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/postern/postern/capture"
	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/gateway/owner"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// dnsWorkers lets allowed lookups go on while a refused one's process is looked for.
const dnsWorkers = 2

// Namespace is a network namespace to serve, however its sockets were obtained.
type Namespace struct {
	Sockets *netns.Client
	// Proc is the task's /proc. Without it, events name no process.
	Proc *os.File
	// Hostname is the task's own host name, which resolves to its loopback.
	Hostname string
	// Aliases are more such names.
	Aliases []string
	// Search is the search list of the task's resolv.conf.
	Search []string
	// Resolve and Dial, if set, reach the task's siblings; see proxy.Siblings.
	Resolve func(ruleset.Host) []netip.Addr
	Dial    func(context.Context, netip.AddrPort) (*net.TCPConn, error)
}

// Gateway runs the resolver, the proxy and the capture for one namespace.
type Gateway struct {
	sockets     *netns.Client
	proxy       *proxy.Proxy
	servers     sync.WaitGroup
	stopCapture context.CancelFunc
}

// Serve starts a Gateway. The Namespace stays the caller's to close, after the Gateway.
func (s *Session) Serve(ns Namespace) *Gateway {
	var processes event.ProcessFinder
	if ns.Proc != nil {
		processes = owner.New(ns.Sockets.Diag, ns.Proc).Find
	}
	config := proxy.Config{
		Rules: s.rules.Load, Names: s.Pool.Name, Events: s, Processes: processes,
		Explain: notice.Reply, Denials: s.notices.Denials, Upstream: proxy.Upstream(s.Policy.Network.UpstreamProxy),
		Siblings: proxy.Siblings{Resolve: ns.Resolve, Dial: ns.Dial},
	}
	s.Inspection.configure(&config)
	ctx, stopCapture := context.WithCancel(context.Background())
	g := &Gateway{sockets: ns.Sockets, proxy: proxy.New(config), stopCapture: stopCapture}
	guard := &dnsguard.Guard{Rules: s.rules.Load, Pool: s.Pool, Events: s, Processes: processes, Hostname: ns.Hostname, Aliases: ns.Aliases, Search: ns.Search}

	for family, listener := range ns.Sockets.Proxy {
		g.servers.Go(func() { g.proxy.Serve(listener) })
		g.servers.Go(func() { guard.ServeStreams(ns.Sockets.DNSStreams[family]) })
		for range dnsWorkers {
			g.servers.Go(func() { guard.ServePackets(ns.Sockets.DNSPackets[family]) })
		}
	}
	g.servers.Go(func() {
		err := capture.Run(ctx, capture.Config{Log: ns.Sockets.Log, Refused: ns.Sockets.Refused, File: s.Record.Capture(), Events: s, Processes: processes})
		if err != nil {
			s.Fail(err)
		}
	})
	return g
}

// Close records what is still queued and ends every connection. The
// namespace's Holder must still answer, for the last reading of the counters.
func (g *Gateway) Close() {
	g.stopCapture()
	g.sockets.StopListening()
	g.servers.Wait()
	g.proxy.Close()
}
