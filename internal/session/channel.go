package session

import "github.com/postern/postern/internal/session/control"

// Control returns the run's end of the control channel, to which a tier can add operations.
func (s *Session) Control() *control.Server { return s.control }
