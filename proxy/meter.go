package proxy

import (
	"maps"
	"slices"
	"sync"

	"github.com/postern/postern/event"
)

// Meter tells what open connections have carried, since an event has a connection's bytes only
// once it has closed. It reads the counts that they keep anyway, so it adds nothing to a copy.
// The zero value is ready to use, and proxies can share one.
type Meter struct {
	mu   sync.Mutex
	open map[metered]struct{}
}

// metered is a connection, or those of one inspected client to one host.
type metered interface {
	// carried returns the event that would record the bytes so far.
	carried() event.Event
}

// Read sums up the open connections' bytes by [event.Event.Destination]. It
// includes no bytes of an event that was emitted before the call.
func (m *Meter) Read() map[string]event.Amounts {
	m.mu.Lock()
	open := slices.Collect(maps.Keys(m.open))
	m.mu.Unlock()
	sums := make(map[string]event.Amounts)
	for _, conn := range open {
		e := conn.carried()
		if e.Amounts != (event.Amounts{}) {
			sum := sums[e.Destination()]
			sum.Add(e.Amounts)
			sums[e.Destination()] = sum
		}
	}
	return sums
}

func (m *Meter) add(conn metered) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open == nil {
		m.open = make(map[metered]struct{})
	}
	m.open[conn] = struct{}{}
}

// remove is called before the connection's bytes are recorded.
func (m *Meter) remove(conn metered) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.open, conn)
}
