package proxy

import (
	"net"
	"net/netip"
	"sync"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// client is one connection from the task.
type client struct {
	*stream
	proxy *Proxy
	// target is where the task wants to go. The explicit proxy changes it.
	target ruleset.Target
	// process is looked up at most once, and only for what is not plainly allowed.
	process func() event.Process
}

func (p *Proxy) newClient(conn *net.TCPConn) *client {
	flow := event.Flow{Proto: event.TCP, Source: addrPort(conn.RemoteAddr()), Destination: addrPort(conn.LocalAddr())}
	host, named := p.config.Names(flow.Destination.Addr())
	if !named {
		host = ruleset.AddrHost(flow.Destination.Addr())
	}
	return &client{
		stream: newStream(conn, &p.limits.pipes), proxy: p,
		target:  ruleset.Target{Host: host, Port: flow.Destination.Port()},
		process: sync.OnceValue(func() event.Process { return p.config.Processes.Find(flow) }),
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

func (c *client) rules() *ruleset.Set { return c.proxy.config.Rules() }

// denial describes a refusal of this connection that no rule made.
func (c *client) denial(proto event.Proto, reason event.Reason, detail string) event.Event {
	e := ruleset.Refuse(reason).Event(proto, c.target)
	e.Detail = detail
	return e
}

// record emits e and returns it with the process filled in.
func (c *client) record(e event.Event) event.Event {
	if e.Verdict != event.Allow {
		e.Process = c.process()
	}
	c.proxy.config.Events.Emit(e)
	return e
}
