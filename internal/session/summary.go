package session

import (
	"strings"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
)

// summarise prints the last lines of a run.
func (s *Session) summarise(run record.Run) {
	paths := strings.Join(run.Replaced, ", ")
	switch {
	case len(run.Replaced) == 1:
		s.Console.Warn("%s was replaced while the task ran, or was made or removed, and was unguarded for a moment; the task may have read or changed it", paths)
	case len(run.Replaced) > 1:
		s.Console.Warn("these paths were replaced while the task ran, or were made or removed, and were unguarded for a moment; the task may have read or changed them: %s", paths)
	}
	for _, hit := range run.Capped {
		s.Console.Warn("%s", hit.Detail)
	}
	if !run.Stopped.IsZero() {
		s.Console.Say("%v", errStopped)
	}
	s.summariseQuestions(run.Questions)
	if n := run.Totals.Denied; n > 0 {
		s.Console.Say("%s refused; see `postern log --denied %s`", notice.Count(n, "attempt"), s.ref)
	}
	if n := run.Totals.Audited; n > 0 {
		s.Console.Say("%s would have been refused; `postern suggest %s` prints a policy for them", notice.Count(n, "attempt"), s.ref)
	}
	taskStarted := len(run.Enforcement) > 0
	if taskStarted && run.Digest != "" {
		s.Console.Say("record digest %s", run.Digest)
	}
}

// SuggestPreset makes a preset the cure that notices give for a host that is not allowed.
func (s *Session) SuggestPreset(name string) { s.notices.SuggestPreset(name) }
