package proxy

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// client is one connection from the task.
type client struct {
	*stream
	proxy *Proxy
	// target is where the task wants to go. The explicit proxy changes it.
	target ruleset.Target
	// opening is what the client has opened with, as far as that is known; see call.
	opening event.Proto
	// explicit is set when each plain HTTP request names its own target.
	explicit bool
	// relay is the open connection to a server, if there is one. An inspected
	// client has a serverSide instead.
	relay *relay
	// process is looked up at most once, and only for what is not plainly allowed.
	process func() event.Process
	// allowedProcess is the same for what is.
	allowedProcess func() event.Process

	// owedAudit is an attempt that only audit lets through, until it is recorded.
	owedAudit atomic.Pointer[event.Event]
	panicked  atomic.Bool
}

func (p *Proxy) newClient(conn *net.TCPConn) *client {
	flow := event.Flow{Proto: event.TCP, Source: addrPort(conn.RemoteAddr()), Destination: addrPort(conn.LocalAddr())}
	c := &client{
		stream: newStream(conn, &p.limits.pipes),
		proxy:  p,
		target: ruleset.Target{Host: ruleset.AddrHost(flow.Destination.Addr()), Port: flow.Destination.Port()},
	}
	c.process = c.findOnce(p.config.Processes, flow)
	c.allowedProcess = c.findOnce(p.config.AllowedProcesses, flow)
	return c
}

func (c *client) findOnce(processes event.ProcessFinder, flow event.Flow) func() event.Process {
	return sync.OnceValue(func() (process event.Process) {
		c.recovering(func() { process = processes.Find(flow) })
		return process
	})
}

// nameTarget replaces a synthetic address with the name that it stands for.
func (c *client) nameTarget() {
	if host, named := c.proxy.config.Names(c.target.Host.Addr()); named {
		c.target.Host = host
	}
}

func (c *client) rules() *ruleset.Set { return c.proxy.config.Rules() }

// onWebPort reports whether the port alone says which protocol the client must speak.
func (c *client) onWebPort() bool { return c.target.Port == httpPort || c.target.Port == httpsPort }

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}
