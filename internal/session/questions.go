package session

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/term"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/internal/session/ask/desktop"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// asking is a session's part of --ask. Without that, the queue stays empty.
type asking struct {
	isOn     bool
	queue    *ask.Queue
	terminal askingTerminal
	boxes    servedBoxes
}

// askingTerminal is an ask.Terminal.
type askingTerminal struct {
	*notice.Board
	alert atomic.Pointer[func(sequence string)]
}

func (t *askingTerminal) Alert(sequence string) {
	if alert := t.alert.Load(); alert != nil {
		(*alert)(sequence)
	}
}

// startAsking makes the queue of questions, which End closes.
func (s *Session) startAsking(options Options, run record.Run) {
	a := &s.asking
	a.isOn = options.Policy.Asks()
	a.terminal.Board = s.notices
	if file, isFile := options.Stderr.(*os.File); a.isOn && isFile && term.IsTerminal(int(file.Fd())) {
		s.AlertWith(func(sequence string) { _, _ = io.WriteString(s.Console.stderr, sequence) })
	}
	answer := func(ctx context.Context, reply ask.Reply) error { return a.queue.Answer(ctx, reply) }
	place := ask.Place{
		Name:      cmp.Or(run.Workspace, strings.Join(run.Command, " ")),
		IsProject: options.Policy.Saved().Store.Project != "",
	}
	var bus desktop.Bus
	if a.isOn {
		bus = desktop.FindBus(os.Getenv, grantedPaths(options, run.Mode))
	}
	a.queue = ask.NewQueue(ask.Config{
		Timeout: options.AskTimeout,
		InGuest: options.Policy.Tier == policy.TierVM,
		Rules:   s.rulesNow,
		Allow: func(ctx context.Context, change control.Change) error {
			_, err := s.Change(ctx, change) // The refusal that follows says what a warning would.
			return err
		},
		Record:   s.recordAnswer,
		Announce: ask.NewAnnouncer(&a.terminal, bus, place, answer).Announce,
	})
	s.live.onChange(a.queue.Settle)
}

// grantedPaths returns the real paths that the policy lets the task read or write. A container's files are not the policy's to grant.
func grantedPaths(options Options, mode record.Mode) []string {
	if mode != record.ModeRun {
		return nil
	}
	paths := options.InspectionHost().Written
	for _, path := range options.Policy.Filesystem.Read {
		paths = append(paths, hostpath.Real(hostpath.Expand(path, options.Dirs.Home, options.Workspace)))
	}
	return paths
}

func (s *Session) handleQuestions(server *control.Server) {
	ask.List.Handle(server, func(context.Context, struct{}) ([]ask.Question, error) {
		return s.asking.queue.List(), nil
	})
	ask.Answer.Handle(server, func(ctx context.Context, reply ask.Reply) (struct{}, error) {
		return struct{}{}, s.asking.queue.Answer(ctx, reply)
	})
}

func (s *Session) rulesNow(tool string) *ruleset.Set { return s.live.rulesFor(tool)() }

func (s *Session) recordAnswer(question record.AnsweredQuestion) {
	_ = s.Record.Update(func(run *record.Run) { run.Questions = append(run.Questions, question) }) // A failure ends the run.
}

// AlertWith routes the bell of a question through alert, which writes to the user's terminal.
func (s *Session) AlertWith(alert func(sequence string)) { s.asking.terminal.alert.Store(&alert) }

func (s *Session) askingFor(box ask.Box) gateway.Asking {
	if !s.asking.isOn {
		return gateway.Asking{}
	}
	return gateway.Asking{
		Hold:    func(ctx context.Context, attempt event.Event) string { return s.asking.queue.Hold(ctx, box, attempt) },
		Lookups: s.asking.queue.Lookups(box),
	}
}

// summariseQuestions prints one line for each kind of answer.
func (s *Session) summariseQuestions(questions []record.AnsweredQuestion) {
	const maxNamed = 5
	for _, answer := range []record.Answer{record.AnswerRun, record.AnswerAlways, record.AnswerNo, record.AnswerTimeout, record.AnswerEnded} {
		var subjects []string
		for _, q := range questions {
			if q.Answer == answer {
				subjects = append(subjects, subjectOf(q))
			}
		}
		if len(subjects) > 0 {
			s.Console.Say("asked, and %s: %s", answer.Words(), listUpTo(maxNamed, subjects))
		}
	}
}

func subjectOf(q record.AnsweredQuestion) string {
	if q.Tool == "" {
		return q.Destination()
	}
	return q.Destination() + " for the tool " + safetext.ShellWord(q.Tool)
}
