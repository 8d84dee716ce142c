package ask

import (
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// The lookup of an unlisted name gets an address, and only its connection is asked
// about. The lookup is no refusal if that question follows. If none does, the name
// would be missing from the record, so the lookup is kept until that is clear.

const (
	// lookupGrace is how far apart a lookup and its connection may be.
	lookupGrace = 5 * time.Second
	// maxHeldLookups bounds memory. Beyond it, the oldest gets no more time.
	maxHeldLookups = 1024
)

// lookups is a part of a Queue, under its lock. The zero value is empty.
type lookups struct {
	held []heldLookup // oldest first
	// hasTimer says that releaseDueLookups is due to run.
	hasTimer bool
	// connected has the time of the last connection to each host that has had a question.
	connected map[toolHost]time.Time
}

type toolHost struct {
	tool string
	host ruleset.Host
}

type heldLookup struct {
	box    Box
	host   ruleset.Host
	denial event.Event
	time   time.Time
}

func (l *lookups) noteConnection(to toolHost) {
	if l.connected == nil {
		l.connected = make(map[toolHost]time.Time)
	}
	l.connected[to] = time.Now()
}

// Lookups returns dnsguard.Guard.Unlisted for a box. It records each lookup that no question stands for.
func (q *Queue) Lookups(box Box) event.Sink {
	return event.SinkFunc(func(denial event.Event) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.lookups.held = append(q.lookups.held, heldLookup{box, targetOf(denial).Host, denial, time.Now()})
		if len(q.lookups.held) > maxHeldLookups {
			q.releaseOldestLookup()
		}
		q.setLookupTimer()
	})
}

// setLookupTimer makes sure that the oldest lookup is released in time. The lock is held.
func (q *Queue) setLookupTimer() {
	if q.lookups.hasTimer || len(q.lookups.held) == 0 {
		return
	}
	q.lookups.hasTimer = true
	time.AfterFunc(lookupGrace-time.Since(q.lookups.held[0].time), q.releaseDueLookups)
}

func (q *Queue) releaseDueLookups() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.lookups.held) > 0 && time.Since(q.lookups.held[0].time) >= lookupGrace {
		q.releaseOldestLookup()
	}
	q.lookups.hasTimer = false
	q.setLookupTimer()
}

// releaseOldestLookup records a lookup, unless a question stands for it. The lock is held.
func (q *Queue) releaseOldestLookup() {
	lookup := q.lookups.held[0]
	q.lookups.held = q.lookups.held[1:]
	// Clients also ask about names such as _https._tcp.HOST, and may connect before their last lookup.
	for _, host := range []ruleset.Host{lookup.host, lookup.host.Service()} {
		if q.lookups.connected[toolHost{lookup.box.Tool(), host}].After(lookup.time.Add(-lookupGrace)) {
			return
		}
	}
	if decision := lookup.box.Rules().Lookup(lookup.host); decision.Allowed() {
		lookup.box.Events.Emit(decision.Event(event.DNS, ruleset.Target{Host: lookup.host}))
		return
	}
	lookup.denial.Detail = "it got an address that leads nowhere, and no question followed"
	lookup.box.Events.Emit(lookup.denial)
}
