package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

const (
	// openingTimeout bounds a ClientHello or request head, from its first byte.
	openingTimeout = 15 * time.Second
	// drainTimeout is how long Close lets what the task last sent go out.
	drainTimeout = 2 * time.Second
)

// Config connects a Proxy to the rest of a run. Rules, Names and Events are required.
type Config struct {
	// Rules returns the policy in force; it is asked for every decision.
	Rules func() *ruleset.Set
	// Names returns the name that a synthetic address was given out for.
	Names     func(netip.Addr) (ruleset.Host, bool)
	Events    event.Sink
	Processes event.ProcessFinder
	// AllowedProcesses, if set, names the process behind an allowed attempt. Processes is asked only for the others.
	AllowedProcesses event.ProcessFinder
	// Explain words a refusal or failure for the body of an HTTP reply.
	Explain func(event.Event) string
	// Ask, if set, is called for an attempt at a target that [ruleset.Set.IsUnlisted], before anything is
	// resolved or dialled. The client is held until it returns, and Rules then decides again. If that
	// still refuses, the result is the refusal's Detail. The context ends when the client leaves.
	Ask func(ctx context.Context, attempt event.Event) (detail string)
	// LeastPatience is for slow clients. It lengthens each short wait for a first message, by which a refused or
	// held client is answered and recorded, and one of Upstreams is chosen. A client that sends nothing waits that
	// long each time. Meanwhile it counts towards Limits, and it does not hold up Close.
	LeastPatience time.Duration
	// Denials is the text served at http://proxy.postern.internal/denials.
	Denials func() string
	// Upstream, if it has an address, is a proxy that connections go through.
	Upstream Upstream
	// Upstreams, if set, takes the place of Upstream. It has a proxy for each thing that a
	// client may open with: event.TLS, event.HTTP, or event.TCP for anything else.
	Upstreams map[event.Proto]Upstream
	// Roots returns the authorities that vouch for the server with this name or address: an
	// inspected one, or an upstream proxy that speaks TLS. Nil means the host's own.
	Roots func(server string) *x509.CertPool
	// Siblings, if set, knows hosts beside the task that are not in DNS.
	Siblings Siblings
	// Outside, if set, takes the place of this machine's network, and of Siblings.
	Outside *Outside
	// Inspection is needed for the hosts whose rules look inside TLS.
	Inspection Inspection
	// Limits are shared with the process's other proxies. Nil gives this one its own.
	Limits *Limits
	// Meter, if set, follows the bytes of the connections that are open.
	Meter *Meter
	// Stderr takes the stack of a panic that was recovered. Nil means os.Stderr.
	Stderr io.Writer
}

// Proxy serves connections that the kernel diverted to it, so that each one's
// local address is the destination that the task asked for.
type Proxy struct {
	config Config
	limits *Limits
	dialer *dialer
	// serverRoots replace Config.Roots in tests.
	serverRoots *x509.CertPool

	draining chan struct{}   // closed by Close: the task is gone
	ctx      context.Context // ends when Close stops waiting
	abort    context.CancelFunc
	handlers sync.WaitGroup
}

// New returns a Proxy that is ready to Serve.
func New(config Config) *Proxy {
	ctx, abort := context.WithCancel(context.Background())
	limits := config.Limits
	if limits == nil {
		limits = NewLimits()
	}
	if config.Meter == nil {
		config.Meter = new(Meter)
	}
	p := &Proxy{
		config:   config,
		limits:   limits,
		draining: make(chan struct{}),
		ctx:      ctx,
		abort:    abort,
	}
	p.dialer = newDialer(config, p.roots)
	return p
}

// roots returns nil for the host's own.
func (p *Proxy) roots(server string) *x509.CertPool {
	if p.config.Roots == nil {
		return p.serverRoots
	}
	return p.config.Roots(server)
}

// Serve accepts connections until the listener is closed.
func (p *Proxy) Serve(listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors or memory; the connection waits in the queue
			time.Sleep(10 * time.Millisecond)
			continue
		}
		p.accept(conn)
	}
}

// accept gives a connection a goroutine, or refuses it if too many are open.
func (p *Proxy) accept(conn *net.TCPConn) {
	c := p.newClient(conn)
	if !c.recovering(c.nameTarget) {
		return
	}
	if p.limits.admit() {
		p.handlers.Go(func() { p.handle(c) })
		return
	}
	detail := fmt.Sprintf("more than %d open connections", cap(p.limits.slots))
	c.recovering(func() { c.record(c.denial(event.TCP, event.Limit, detail)) })
	c.reset()
}

// handle serves an admitted client to its end. Each step runs even if the one before it panicked.
func (p *Proxy) handle(c *client) {
	unwatch := context.AfterFunc(p.ctx, c.reset)
	if c.target.Host.Name() == ruleset.ProxyName {
		c.recovering(c.serveExplicit)
	} else {
		c.recovering(c.serve)
	}
	c.recovering(c.recordOwedAudit)
	c.recovering(c.finishRelay)
	unwatch()
	c.close()
	p.limits.release()
}

// Close ends every connection and returns once all their events are emitted.
// Call it once, after every Serve has returned.
func (p *Proxy) Close() {
	close(p.draining)
	deadline := time.AfterFunc(drainTimeout, p.abort)
	p.handlers.Wait()
	deadline.Stop()
	p.abort()
	p.limits.pipes.closeIdle()
}
