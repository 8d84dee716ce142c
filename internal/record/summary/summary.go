// Package summary groups the attempts in records by host, reason and program.
package summary

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/postern/postern/event"
)

// maxGroups bounds memory. Allowed and other attempts each have this many, so
// that allowed traffic cannot crowd out the refusals.
const maxGroups = 50_000

// Key is what the attempts of a group share.
type Key struct {
	Verdict event.Verdict `json:"verdict"`
	// Host is the name, or else the address. It and Program are empty when
	// unknown or past a size cap, and neither is escaped.
	Host    string       `json:"host,omitempty"`
	Reason  event.Reason `json:"reason,omitempty"`
	Program string       `json:"program,omitempty"`
}

// Group is the attempts with one Key.
type Group struct {
	Key
	Count uint64    `json:"count"`
	Runs  int       `json:"runs"`
	Last  time.Time `json:"last"`

	lastRun string
}

// Summary adds up events. The zero value is empty.
type Summary struct {
	groups map[Key]*Group
	sizes  map[bool]int // by whether the verdict is allow
}

// Add counts an event of the named run. A run's events must come together.
func (s *Summary) Add(run string, e event.Event) {
	if e.Count == 0 {
		return
	}
	if s.groups == nil {
		s.groups = make(map[Key]*Group)
		s.sizes = make(map[bool]int)
	}
	e.Port = 0
	key := Key{Verdict: e.Verdict, Host: e.Destination(), Reason: e.Reason, Program: e.Process.Exe}
	allowed := e.Verdict == event.Allow
	if s.groups[key] == nil && s.sizes[allowed] >= maxGroups {
		key = Key{Verdict: e.Verdict, Reason: e.Reason}
	}
	group := s.groups[key]
	if group == nil {
		group = &Group{Key: key}
		s.groups[key] = group
		s.sizes[allowed]++
	}
	group.Count += e.Count
	if group.Runs == 0 || group.lastRun != run {
		group.Runs++
		group.lastRun = run
	}
	if e.Time.After(group.Last) {
		group.Last = e.Time
	}
}

// Groups returns the denials first and allowed traffic last, the most frequent first in each.
func (s *Summary) Groups() []*Group {
	order := []event.Verdict{event.Deny, event.Audit, event.Error, event.Allow}
	return slices.SortedFunc(maps.Values(s.groups), func(a, b *Group) int {
		return cmp.Or(
			cmp.Compare(slices.Index(order, a.Verdict), slices.Index(order, b.Verdict)),
			cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Host, b.Host),
			cmp.Compare(a.Reason, b.Reason),
			cmp.Compare(a.Program, b.Program),
		)
	})
}
