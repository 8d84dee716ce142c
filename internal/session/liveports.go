package session

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
)

var errNotServed = errors.New("the task is not running at the moment")

// livePorts are the ports that were published during the run. They belong to the
// session and not to a Site, so they last when a container starts again.
type livePorts struct {
	mu sync.Mutex
	// network is that of the Site which is being served, or nil.
	network *Network
	limits  publish.Limits
	open    []*publish.Ports
}

// leadTo sends connections into a Site's network, until the result is called.
func (p *livePorts) leadTo(network Network, limits publish.Limits) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.network = &network
	p.limits = limits
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.network = nil
	}
}

func (p *livePorts) served() *Network {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.network
}

// listen takes those of the wanted ports that are not taken yet. Nothing is relayed before serve.
func (p *livePorts) listen(taken, wanted []policy.Publish) (*publish.Ports, error) {
	missing := slices.DeleteFunc(slices.Clone(wanted), func(port policy.Publish) bool { return slices.Contains(taken, port) })
	if len(missing) == 0 {
		return new(publish.Ports), nil
	}
	network := p.served()
	if network == nil {
		return nil, cure.With(errNotServed, "Publish the port once it has started")
	}
	return network.Published.ListenBeside(missing)
}

func (p *livePorts) serve(listeners *publish.Ports) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = append(p.open, listeners)
	listeners.Serve(p.dial, p.limits)
}

func (p *livePorts) dial(address netip.AddrPort, timeout time.Duration) (*net.TCPConn, error) {
	network := p.served()
	if network == nil {
		return nil, errNotServed
	}
	return network.Sockets.Dial(address, timeout)
}

// close frees the host's ports.
func (p *livePorts) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, listeners := range p.open {
		listeners.Close()
	}
}
