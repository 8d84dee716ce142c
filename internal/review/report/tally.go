package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

// Bounds on what is kept of the events, whatever a task does. Each program
// has its own, so that one's flood cannot crowd out another's refusals.
const (
	maxPrograms     = 50
	maxKinds        = 200
	maxDestinations = 10000
	maxModels       = 1000
	slots           = 40 // of a timeline
)

// tally is the events of a record, summed in one pass.
type tally struct {
	started    time.Time
	totals     record.Totals
	programs   map[string]*program
	traffic    groups[string]
	models     groups[modelKey]
	writes     groups[write]
	writeCount uint64
	tools      groups[toolUse]
	story      *story
	overflowed uint64 // attempts past the record's size cap
	unreadable uint64 // lines
	failure    error
	// length is what a timeline spans. For an unfinished run it doubles as events need it.
	length time.Duration
}

type modelKey struct{ host, model string }

// refusal is one kind of attempt: an event without its time, amounts and pid.
type refusal = event.Event

type program struct {
	exe      string
	count    uint64
	first    time.Time
	timeline [slots]uint64
	kinds    groups[refusal]
}

// group is the sum of like events.
type group[K comparable] struct {
	key   K
	order int
	first time.Time
	event.Amounts
	failed, audited uint64
}

// groups sums events by key. Those whose key finds no room are summed in rest.
type groups[K comparable] struct {
	byKey map[K]*group[K]
	rest  group[K]
}

func (gs *groups[K]) add(key K, e event.Event, limit int) {
	g := gs.byKey[key]
	if g == nil && len(gs.byKey) >= limit {
		g = &gs.rest
	} else if g == nil {
		if gs.byKey == nil {
			gs.byKey = make(map[K]*group[K])
		}
		g = &group[K]{key: key, order: len(gs.byKey), first: e.Time}
		gs.byKey[key] = g
	}
	g.Add(e.Amounts)
	if record.Failed(e) {
		g.failed += e.Count
	}
	if e.Verdict == event.Audit {
		g.audited += e.Count
	}
}

// top returns the n heaviest groups, or of equal ones the earliest, and the sum of all others.
func (gs *groups[K]) top(n int, weight func(*group[K]) uint64) (shown []*group[K], others event.Amounts) {
	sorted := slices.SortedFunc(maps.Values(gs.byKey), func(a, b *group[K]) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.order, b.order))
	})
	n = min(n, len(sorted))
	others = gs.rest.Amounts
	for _, g := range sorted[n:] {
		others.Add(g.Amounts)
	}
	return sorted[:n], others
}

func tallyEvents(rec record.Record) *tally {
	t := &tally{started: rec.Started, programs: make(map[string]*program), length: time.Second, story: newStory()}
	if rec.State == record.Finished {
		t.length = max(rec.Finished.Sub(rec.Started), time.Millisecond)
	}
	catchUp, finish := t.story.readActivity(rec)
	defer finish()
	for e, err := range record.Events(rec.Dir) {
		if _, badLine := errors.AsType[*record.LineError](err); badLine {
			t.unreadable++
		} else if err != nil {
			t.failure = err
		} else {
			catchUp(e.Time)
			t.add(e)
		}
	}
	return t
}

func (t *tally) add(e event.Event) {
	if e.Amounts == (event.Amounts{}) { // it only notes a change to the policy
		return
	}
	t.totals.Add(e)
	t.story.addEvent(e)
	t.addToolUse(e)
	if e.Overflow {
		t.overflowed += e.Count
	}
	if e.Count > 0 && (e.Verdict == event.Deny || e.Verdict == event.Audit) {
		t.addRefusal(e)
	}
	if record.WroteWithCredential(e) {
		t.addWrite(e)
	}
	nothingLeft := e.Verdict == event.Deny && e.BytesSent+e.BytesReceived == 0
	if nothingLeft || e.Proto == event.DNS {
		return
	}
	t.traffic.add(e.Destination(), e, maxDestinations)
	if e.Model != "" || e.Tokens != (event.Tokens{}) {
		t.models.add(modelKey{e.Host, e.Model}, e, maxModels)
	}
}

// otherPrograms stands for those past maxPrograms. No path can be the same.
const otherPrograms = "\x00"

func (t *tally) addRefusal(e event.Event) {
	exe := e.Process.Exe
	if t.programs[exe] == nil && len(t.programs) >= maxPrograms {
		exe = otherPrograms
	}
	p := t.programs[exe]
	if p == nil {
		p = &program{exe: exe, first: e.Time}
		t.programs[exe] = p
	}
	p.count += e.Count
	p.timeline[t.slot(e.Time)] += e.Count
	p.kinds.add(refusalOf(e), e, maxKinds)
}

func refusalOf(e event.Event) refusal {
	e.V = 0
	e.Seq = 0
	e.Time = time.Time{}
	e.Process = event.Process{}
	e.Amounts = event.Amounts{}
	return e
}

// since says how far into the run a time is.
func (t *tally) since(at time.Time) string { return fmt.Sprintf("%.2fs", at.Sub(t.started).Seconds()) }

// slot stretches the timelines until they reach the time.
func (t *tally) slot(at time.Time) int {
	const longest = 10 * 365 * 24 * time.Hour
	since := min(max(at.Sub(t.started), 0), longest)
	for ; since > t.length; t.length *= 2 {
		for _, p := range t.programs {
			var halved [slots]uint64
			for i, count := range p.timeline {
				halved[i/2] += count
			}
			p.timeline = halved
		}
	}
	return min(int(slots*since.Seconds()/t.length.Seconds()), slots-1)
}
