package watch

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/ask"
)

// maxEnded bounds the runs that stay in view after their end.
const maxEnded = 3

// board is all that the view knows. It does no input or output.
type board struct {
	// runs are in the order in which they came into view.
	runs []*run
	// rows are the questions, oldest first, and then the refusals, newest first.
	rows    []row
	cursor  cursor
	message message
	// numbered counts the runs that were ever shown.
	numbered int
	// top is the first of the rows that the last drawing showed.
	top int
	// isTooSmall says that the last drawing showed no row, so no key may act on one.
	isTooSmall bool
}

type run struct {
	snapshot
	// number tells runs of one project apart. It is never given again.
	number int
}

func (r *run) label() string {
	name := r.Container.Name
	if folder := cmp.Or(r.Project, r.Workspace); folder != "" {
		name = filepath.Base(folder)
	}
	return fmt.Sprintf("%d %s", r.number, name)
}

// row has either a question or a refusal.
type row struct {
	run      *run
	question *ask.Question
	refusal  *refusal
}

// rowID is the same for as long as a key on the row would do the same. The zero rowID is no row's.
type rowID struct {
	run      int
	question uint64
	refusal  subject
}

func (r row) id() rowID {
	if r.question != nil {
		return rowID{run: r.run.number, question: r.question.ID}
	}
	return rowID{run: r.run.number, refusal: r.refusal.subject}
}

// grant returns what a key would allow now.
func (r row) grant() grant {
	switch {
	case !r.run.isLive():
		return grant{}
	case r.question != nil:
		return grant{rule: r.question.Rule}
	}
	return r.refusal.grant()
}

// takes reports whether an answer means anything for the row. What is allowed already can still be saved.
func (r row) takes(answer record.Answer) bool {
	switch {
	case r.grant() == grant{}:
		return false
	case r.question != nil:
		return true
	}
	return answer == record.AnswerAlways || answer == record.AnswerRun && !r.refusal.isAllowed
}

// update takes in a snapshot, and reports whether it has a new question.
func (b *board) update(s snapshot, now time.Time) (hasNewQuestion bool) {
	i := slices.IndexFunc(b.runs, func(r *run) bool { return r.Dir == s.Dir })
	if i < 0 && s.gone {
		return false
	}
	if i < 0 {
		i = len(b.runs)
		b.numbered++
		b.runs = append(b.runs, &run{number: b.numbered})
	}
	for _, q := range s.questions {
		isKnown := slices.ContainsFunc(b.runs[i].questions, func(known ask.Question) bool { return known.ID == q.ID })
		hasNewQuestion = hasNewQuestion || !isKnown
	}
	b.runs[i] = &run{snapshot: s, number: b.runs[i].number} // an action under way keeps the one that it has
	b.dropEnded()
	b.rows = rowsOf(b.runs)
	ids := make([]rowID, len(b.rows))
	for i, r := range b.rows {
		ids[i] = r.id()
	}
	if b.cursor.show(ids, now) {
		b.message = message{text: "The row that you had chosen is gone."}
	}
	return hasNewQuestion
}

func (b *board) dropEnded() {
	ended := 0
	for i, r := range slices.Backward(b.runs) {
		if !r.isLive() {
			ended++
		}
		if r.gone || !r.isLive() && !r.stays && ended > maxEnded {
			b.runs = slices.Delete(b.runs, i, i+1)
		}
	}
}

func rowsOf(runs []*run) []row {
	var questions, refusals []row
	for _, r := range runs {
		for i := range r.questions {
			questions = append(questions, row{run: r, question: &r.questions[i]})
		}
		for i := range slices.Backward(r.refusals) {
			refusals = append(refusals, row{run: r, refusal: &r.refusals[i]})
		}
	}
	slices.SortStableFunc(questions, func(a, b row) int { return a.question.Asked.Compare(b.question.Asked) })
	slices.SortStableFunc(refusals, func(a, b row) int { return b.refusal.first.Compare(a.refusal.first) })
	return append(questions, refusals...)
}

// press takes a key, and returns the action that it stands for, if any.
func (b *board) press(pressed key, now time.Time) *action {
	const page = 10
	if b.isTooSmall {
		return nil
	}
	b.message = message{}
	switch pressed {
	case keyDown:
		b.cursor.move(1, now)
	case keyUp:
		b.cursor.move(-1, now)
	case keyPageDown:
		b.cursor.move(page, now)
	case keyPageUp:
		b.cursor.move(-page, now)
	case keyHome:
		b.cursor.move(-len(b.rows), now)
	case keyEscape:
		b.cursor.clear()
	case keyAllow:
		return b.decide(record.AnswerRun, now)
	case keySave:
		return b.decide(record.AnswerAlways, now)
	case keyDeny:
		return b.decide(record.AnswerNo, now)
	}
	return nil
}

func (b *board) decide(answer record.Answer, now time.Time) *action {
	i := b.cursor.index()
	switch {
	case i < 0:
		b.message = problem("Choose a row first, with the arrow keys.")
	case !b.cursor.isReady(now):
		b.message = problem("The list has just changed. Check the row, and press the key again.")
	case !b.rows[i].takes(answer):
		b.message = problem("That key does nothing for this row.")
	default:
		b.cursor.clear()
		b.message = message{text: "Waiting for the run..."}
		return &action{row: b.rows[i], answer: answer}
	}
	return nil
}
