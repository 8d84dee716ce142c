package session

import (
	"strings"
	"sync"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/cluster"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/ruleset"
)

// servedBoxes has one box for each chain of tools that has been served. The zero value is empty.
type servedBoxes struct {
	mu      sync.Mutex
	byChain map[string]ask.Box
}

func (s *servedBoxes) add(box ask.Box) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byChain == nil {
		s.byChain = make(map[string]ask.Box)
	}
	s.byChain[strings.Join(box.Tools, " ")] = box
}

// allowNow reports whether a refusal no longer stands. An event names its tool but
// not the tools that started it, so every box that it can have come from must agree.
func (s *servedBoxes) allowNow(denial event.Event, network *cluster.Network) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, box := range s.byChain {
		if box.Tool() == denial.Tool && !isAllowedNow(denial, box.Rules(), network) {
			return false
		}
	}
	return true
}

// isAllowedNow takes a pod's network, or nil. There, a wide range does not open all that it holds.
func isAllowedNow(denial event.Event, rules *ruleset.Set, network *cluster.Network) bool {
	if network != nil && network.KeepsClosed(rules, denial.IP, denial.Port) {
		return false
	}
	return notice.IsAllowedNow(denial, rules)
}

// denialsFor returns gateway.Config.Denials for a box.
func (s *Session) denialsFor(box ask.Box) func() string {
	s.asking.boxes.add(box)
	allowNow := func(denial event.Event) bool { return s.asking.boxes.allowNow(denial, s.cluster) }
	return func() string { return s.notices.Denials(box.Tool(), allowNow) }
}
