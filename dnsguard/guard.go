package dnsguard

import (
	"context"
	"io"
	"net"
	"net/netip"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// Guard answers queries. Rules, Pool and Events are required.
type Guard struct {
	// Rules returns the policy in force; it is asked for every query.
	Rules     func() *ruleset.Set
	Pool      *Pool
	Events    event.Sink
	Processes event.ProcessFinder
	// Unlisted, if set, makes a name resolve although no rule lists it, so that the proxy can
	// hold the connection. The denial of such a lookup goes here, and not to Events.
	Unlisted event.Sink
	// Hostname is the box's own name, which resolves to its loopback.
	Hostname string
	// Aliases are more such names.
	Aliases []string
	// Search is the task's search list; see SearchDomains.
	Search []string
	// Outside, if set, takes the place of this machine's name servers.
	Outside *Outside
	// Limits are shared with the process's other resolvers. Nil gives each listener its own.
	Limits *Limits
	// Stderr takes the stack of a panic that was recovered. Nil means os.Stderr.
	Stderr io.Writer

	panics event.PanicLog
	// nameServers returns the addresses to ask outside. It is nil, for the host's own, except in tests.
	nameServers func() ([]string, error)
}

// Outside is for a Guard that runs in a pod's own closed namespace. Every field is required.
type Outside struct {
	// Servers are asked for SRV and TXT records, over connections from Dial.
	Servers []netip.AddrPort
	Dial    func(context.Context, netip.AddrPort) (*net.TCPConn, error)
	// Exists is asked about a name under a search domain that only a wildcard or audit lets through. A pod's
	// resolver library tries such names first, and would take an address for one as that of the name it wants.
	Exists func(context.Context, ruleset.Host) (bool, error)
}

// record runs before the reply is sent, while the asking process still waits.
func (g *Guard) record(e event.Event, flow event.Flow) {
	if e.Verdict != event.Allow {
		e.Process = g.Processes.Find(flow)
	}
	g.Events.Emit(e)
}

// survivePanic must be deferred directly. The query at hand gets no reply.
func (g *Guard) survivePanic() {
	if cause := recover(); cause != nil {
		g.panics.Report(cause, event.Event{Proto: event.DNS}, g.Events, g.Stderr)
	}
}

// denial describes a refusal that no rule made.
func denial(reason event.Reason, detail string) event.Event {
	e := ruleset.Refuse(reason).Event(event.DNS, ruleset.Target{})
	e.Detail = detail
	return e
}
