package cluster

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/event"
)

const (
	// holdTime is how long a resolver library may take to ask for its next candidate.
	holdTime = time.Second
	// maxHeld bounds the events that wait. More are recorded at once.
	maxHeld = 1024
)

// Searches is an event.Sink for lookups, which records a search as one lookup.
//
// A pod's resolver library tries a name with each search domain before it tries it as it stands.
// Nothing in a query tells such a candidate from a name that the program gave in full. So a
// candidate that got no address is held for a moment, and is dropped only if the search goes on.
type Searches struct {
	domains []string
	next    event.Sink

	mu    sync.Mutex
	held  map[string]*candidate
	count int
}

// candidate holds the events of one name.
type candidate struct {
	events []event.Event
	timer  *time.Timer
}

// FoldSearches returns a Searches that passes events on to next. It must be closed.
func (n *Network) FoldSearches(next event.Sink) *Searches {
	return &Searches{domains: n.Search, next: next, held: make(map[string]*candidate)}
}

// Emit implements event.Sink.
func (s *Searches) Emit(e event.Event) {
	if !s.hold(e) {
		s.next.Emit(e)
	}
}

// EndedBy returns a sink that passes every event on to other at once. Such a lookup ends its search too.
func (s *Searches) EndedBy(other event.Sink) event.Sink { return searchEnds{s, other} }

type searchEnds struct {
	searches *Searches
	next     event.Sink
}

func (s searchEnds) Emit(e event.Event) {
	s.searches.hold(event.Event{Host: e.Host})
	s.next.Emit(e)
}

// hold drops the candidates that came before e's name, and reports whether it has kept e.
func (s *Searches) hold(e event.Event) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropBefore(e.Host, s.domains)
	isCandidate := false
	for i, domain := range s.domains {
		name, isUnder := strings.CutSuffix(e.Host, "."+domain)
		if isUnder {
			isCandidate = true
			s.dropBefore(name, s.domains[:i])
		}
	}
	// The detail of a lookup that was let through says why it got no answer.
	gotNothing := e.Verdict == event.Deny || e.Detail != ""
	if !isCandidate || !gotNothing || s.count == maxHeld {
		return false
	}
	c := s.held[e.Host]
	if c == nil {
		c = &candidate{}
		c.timer = time.AfterFunc(holdTime, func() { s.release(e.Host, c) })
		s.held[e.Host] = c
	}
	c.events = append(c.events, e)
	s.count++
	return true
}

// dropBefore forgets the candidates that a search for name tries with these domains.
func (s *Searches) dropBefore(name string, domains []string) {
	for _, domain := range domains {
		s.take(name + "." + domain)
	}
}

func (s *Searches) take(name string) []event.Event {
	c := s.held[name]
	if c == nil {
		return nil
	}
	c.timer.Stop()
	delete(s.held, name)
	s.count -= len(c.events)
	return c.events
}

// release keeps the lock, so that Close cannot return before the events are out.
func (s *Searches) release(name string, c *candidate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[name] == c {
		s.pass(name)
	}
}

func (s *Searches) pass(name string) {
	for _, e := range s.take(name) {
		s.next.Emit(e)
	}
}

// Close passes on what is still held. Call it after the last Emit.
func (s *Searches) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.held)) {
		s.pass(name)
	}
}
