package toolbox

import (
	"sync"

	"github.com/postern/postern/internal/box"
)

// spare starts the helper of the next call ahead of it, since that takes longest. Such a
// helper has been told nothing yet, so it fits any tool. A run that calls none never has one.
type spare struct {
	mu   sync.Mutex
	next func() (*box.Box, error) // nil if there is none
}

// take returns the spare box, or else a new one.
func (s *spare) take() (*box.Box, error) {
	s.mu.Lock()
	next := s.next
	s.next = nil
	s.mu.Unlock()
	if next != nil {
		if spawned, err := next(); err == nil { // an old failure may have passed
			return spawned, nil
		}
	}
	return box.Spawn()
}

func (s *spare) refill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = sync.OnceValues(box.Spawn)
		go s.next() //nolint:errcheck // a later call returns the same result
	}
}

// close is for when no call is left.
func (s *spare) close() {
	if s.next == nil {
		return
	}
	if spawned, err := s.next(); err == nil {
		spawned.Close()
	}
}
