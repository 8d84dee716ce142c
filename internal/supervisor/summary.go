package supervisor

import (
	"fmt"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/safetext"
)

// Ref returns what other commands take as RUN for this session, ready for a shell.
func (s *Session) Ref() string {
	if s.RecordDir != "" {
		return safetext.ShellWord(s.Record.Dir())
	}
	return s.ID
}

func (s *Session) summarise(run record.Run) {
	for _, path := range run.Replaced {
		fmt.Fprintf(s.Stderr, "postern: warning: %s was replaced while the task ran, and was unguarded for a moment; check it before you rely on it\n", safetext.Escape(path))
	}
	if n := run.Totals.Denied; n > 0 {
		fmt.Fprintf(s.chatter(), "postern: %s refused; see `postern log --denied %s`\n", notice.Count(n, "attempt"), s.Ref())
	}
	if n := run.Totals.Audited; n > 0 {
		fmt.Fprintf(s.chatter(), "postern: %s would have been refused; `postern suggest %s` prints a policy for them\n", notice.Count(n, "attempt"), s.Ref())
	}
	if run.Digest != "" && len(run.Enforcement) > 0 { // else the task never started
		fmt.Fprintf(s.chatter(), "postern: record digest %s\n", run.Digest)
	}
}
