package ask

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/ask/desktop"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
)

// maxShown bounds the notifications that a run has on the desktop at once.
const maxShown = 3

const (
	bell        = "\a"
	howToAnswer = "Answer in `postern watch`, or see `postern pending`."
)

// Terminal is where the task runs. The task can draw anything there, so it only ever points to a question.
type Terminal interface {
	// Alert writes a control sequence that draws nothing.
	Alert(sequence string)
	// Interject prints a message now, or not at all if that would tear the screen.
	Interject(message string)
	// Note prints a message now, or else at the end of the run.
	Note(message string)
}

// Place says which run is asking.
type Place struct {
	// Name is the workspace, or the container.
	Name string
	// IsProject is false where no rule can be saved.
	IsProject bool
}

// Announcer tells the user of questions, and takes answers from the desktop.
type Announcer struct {
	terminal Terminal
	bus      desktop.Bus
	place    Place
	answer   func(context.Context, Reply) error

	shown         chan struct{} // one token for each notification
	noteNoDesktop sync.Once
}

// NewAnnouncer returns an Announcer, which reaches the bus only when there is a question.
func NewAnnouncer(terminal Terminal, bus desktop.Bus, place Place, answer func(context.Context, Reply) error) *Announcer {
	return &Announcer{terminal: terminal, bus: bus, place: place, answer: answer, shown: make(chan struct{}, maxShown)}
}

// Announce is Config.Announce.
func (a *Announcer) Announce(ctx context.Context, q Question) {
	go func() { // a terminal that is not read must not hold up the desktop, or the end of the run
		a.terminal.Alert(bell)
		a.terminal.Interject(fmt.Sprintf("postern: %s waits for your answer about %s. %s\n", q.Who(), q.Destination(), howToAnswer))
	}()
	select {
	case a.shown <- struct{}{}:
		defer func() { <-a.shown }()
	case <-ctx.Done():
		return
	}
	key, err := a.bus.Show(ctx, a.notification(q))
	switch {
	case ctx.Err() != nil:
	case err != nil:
		a.doWithoutDesktop(q, err)
	case key != "":
		a.take(ctx, q, record.Answer(key))
	}
}

func (a *Announcer) notification(q Question) desktop.Notification {
	// Postern's own facts come first, since a desktop may cut the text short.
	body := fmt.Sprintf("A yes allows %s.\nIn: %s\nProgram: %s", q.Scope(), safetext.Escape(a.place.Name), q.Who())
	if request := q.Request(); request != "" {
		body += "\nRequest: " + request
	}
	body += "\nWith no answer, it is refused at " + q.Deadline.Local().Format(time.TimeOnly) + "."
	buttons := []desktop.Button{{Key: string(record.AnswerRun), Label: "For this run"}}
	if a.place.IsProject {
		buttons = append(buttons, desktop.Button{Key: string(record.AnswerAlways), Label: "Always in this project"})
	}
	buttons = append(buttons, desktop.Button{Key: string(record.AnswerNo), Label: "No"})
	return desktop.Notification{Title: "Allow " + shortDestination(q) + "?", Body: body, Buttons: buttons, WithoutButtons: howToAnswer}
}

// shortDestination fits a title. It keeps the end of a long name, which says whose the name is.
func shortDestination(q Question) string {
	const room = 40
	destination := q.Destination()
	if len(destination) > room {
		return "..." + destination[len(destination)-room:]
	}
	return destination
}

// doWithoutDesktop asks the terminal for a notification of its own, with OSC 9, which also works through ssh.
func (a *Announcer) doWithoutDesktop(q Question, cause error) {
	go a.terminal.Alert("\x1b]9;Postern asks about " + shortDestination(q) + ". " + howToAnswer + "\x1b\\")
	a.noteNoDesktop.Do(func() {
		a.terminal.Note("postern: questions get no desktop notification: " + safetext.Escape(cause.Error()) + "\n")
	})
}

// take passes on the answer from a button. If that fails, it says so where the user is looking.
func (a *Announcer) take(ctx context.Context, q Question, answer record.Answer) {
	const patience = 5 * time.Second
	answering, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	err := a.answer(answering, Reply{ID: q.ID, Answer: answer, Source: "a desktop notification"})
	if err != nil && ctx.Err() == nil {
		failure := desktop.Notification{Title: "Cannot allow " + shortDestination(q), Body: safetext.EscapeLines(cure.Explain(err))}
		_, _ = a.bus.Show(ctx, failure) // The question is still open elsewhere.
	}
}
