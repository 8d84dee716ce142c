package cluster

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/event"
)

// hostLog is a sink that notes each event's host.
type hostLog struct {
	mu    sync.Mutex
	hosts []string
}

func (l *hostLog) Emit(e event.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hosts = append(l.hosts, e.Host)
}

func (l *hostLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.hosts, " ")
}

func newSearches() (*Searches, *hostLog) {
	log := new(hostLog)
	return (&Network{Search: []string{"ns.svc.k", "svc.k", "k"}}).FoldSearches(log), log
}

func TestASearchIsRecordedAsItsLastLookup(t *testing.T) {
	// A name is refused, unless "+" says that it got an address.
	for lookups, want := range map[string]string{
		"x.test.ns.svc.k x.test.svc.k x.test.k x.test":                                 "x.test",
		"x.ns.svc.k x.ns.svc.k x.svc.k x.svc.k x.k x.k x x":                            "x x",
		"db.prod.ns.svc.k +db.prod.svc.k":                                              "db.prod.svc.k",
		"db.b.svc.k.ns.svc.k db.b.svc.k.svc.k db.b.svc.k.k db.b.svc.k":                 "db.b.svc.k",
		"a.ns.svc.k b.ns.svc.k a.svc.k b.svc.k b.k b a.k a":                            "b a",
		"secret.ns.svc.k other":                                                        "other secret.ns.svc.k",
		"x.k x.svc.k":                                                                  "x.k x.svc.k",
		"db.ns.svc.k db.ns.svc.k.ns.svc.k db.ns.svc.k.svc.k db.ns.svc.k.k db.ns.svc.k": "db.ns.svc.k db.ns.svc.k",
	} {
		synctest.Test(t, func(t *testing.T) {
			s, log := newSearches()
			for lookup := range strings.FieldsSeq(lookups) {
				name, isAnswered := strings.CutPrefix(lookup, "+")
				e := event.Event{Host: name, Verdict: event.Deny}
				if isAnswered {
					e.Verdict = event.Allow
				}
				s.Emit(e)
			}
			s.Close()
			if log.String() != want {
				t.Errorf("%s: recorded %s, want %s", lookups, log, want)
			}
		})
	}
}

func TestAHeldLookupIsRecordedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := newSearches()
		s.Emit(event.Event{Host: "db.svc.k", Verdict: event.Deny})
		time.Sleep(holdTime)
		synctest.Wait()
		s.Emit(event.Event{Host: "db", Verdict: event.Deny})
		if log.String() != "db.svc.k db" {
			t.Errorf("recorded %s", log)
		}
	})
}

func TestAFloodLosesNoLookup(t *testing.T) {
	s, log := newSearches()
	for i := range 3 * maxHeld {
		s.Emit(event.Event{Host: fmt.Sprintf("n%d.k", i), Verdict: event.Deny})
	}
	s.mu.Lock()
	if len(s.held) > maxHeld {
		t.Errorf("%d names are held", len(s.held))
	}
	s.mu.Unlock()
	s.Close()
	if len(log.hosts) != 3*maxHeld {
		t.Errorf("recorded %d", len(log.hosts))
	}
}

func TestAQuestionEndsItsSearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := newSearches()
		asked := new(hostLog)
		s.Emit(event.Event{Host: "x.test.k", Verdict: event.Deny})
		s.EndedBy(asked).Emit(event.Event{Host: "x.test", Verdict: event.Deny})
		s.Close()
		if log.String() != "" || asked.String() != "x.test" {
			t.Errorf("recorded %s, and asked about %s", log, asked)
		}
	})
}
