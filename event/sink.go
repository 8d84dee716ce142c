package event

import "net/netip"

// Sink receives events. Emit must be safe for concurrent use. The sink that
// stores an event sets V, Seq and Time.
type Sink interface {
	Emit(Event)
}

// SinkFunc adapts a function to a [Sink].
type SinkFunc func(Event)

// Emit calls f.
func (f SinkFunc) Emit(e Event) { f(e) }

// Flow identifies one of the task's sockets by the packets that it sends.
type Flow struct {
	Proto       Proto // TCP, UDP or ICMP
	Source      netip.AddrPort
	Destination netip.AddrPort
}

// ProcessFinder returns the process that holds a flow's socket, or the zero
// Process. Ask before refusing: afterwards the process may be gone.
type ProcessFinder func(Flow) Process

// Find calls f. A nil finder knows no process.
func (f ProcessFinder) Find(flow Flow) Process {
	if f == nil {
		return Process{}
	}
	return f(flow)
}
