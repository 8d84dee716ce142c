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
	// heldBack counts the refusals that are kept out of rows while the user chooses.
	heldBack int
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

// update takes in the snapshots that came since the last drawing, and reports whether they have a new question.
func (b *board) update(now time.Time, snapshots ...snapshot) (hasNewQuestion bool) {
	slices.SortStableFunc(snapshots, func(a, b snapshot) int { return a.Started.Compare(b.Started) })
	for _, s := range snapshots {
		hasNewQuestion = b.take(s) || hasNewQuestion
	}
	b.dropEnded()
	rows := rowsOf(b.runs)
	b.heldBack = 0
	if b.cursor.isInUse(now) {
		rows, b.heldBack = b.holdStill(rows)
	}
	b.rows = rows
	ids := make([]rowID, len(b.rows))
	for i, r := range b.rows {
		ids[i] = r.id()
	}
	if b.cursor.show(ids, now) {
		b.message = message{text: "The row that you had chosen is gone."}
	}
	return hasNewQuestion
}

// forgetGoodNews keeps "allowed for this run" from being read as news of a later run.
// A new question leaves it, or a task could wipe out what the user has just allowed before they read it.
func (b *board) forgetGoodNews() {
	if !b.message.isProblem {
		b.message = message{}
	}
}

func (b *board) take(s snapshot) (hasNewQuestion bool) {
	i := slices.IndexFunc(b.runs, func(r *run) bool { return r.Dir == s.Dir })
	if i < 0 && s.gone {
		return false
	}
	if i < 0 {
		i = len(b.runs)
		b.numbered++
		b.forgetGoodNews()
		b.runs = append(b.runs, &run{number: b.numbered})
	}
	for _, q := range s.questions {
		isKnown := slices.ContainsFunc(b.runs[i].questions, func(known ask.Question) bool { return known.ID == q.ID })
		hasNewQuestion = hasNewQuestion || !isKnown
	}
	b.runs[i] = &run{snapshot: s, number: b.runs[i].number} // an action under way keeps the one that it has
	return hasNewQuestion
}

// holdStill returns the latest questions with the refusals that are on show, and counts the refusals
// that it leaves out. Without it, a flood would replace the rows faster than a person can choose one.
func (b *board) holdStill(latest []row) (rows []row, heldBack int) {
	refusals := make(map[rowID]row)
	for _, r := range latest {
		if r.question != nil {
			rows = append(rows, r)
		} else {
			refusals[r.id()] = r
		}
	}
	for _, shown := range b.rows {
		i := slices.IndexFunc(b.runs, func(r *run) bool { return r.number == shown.run.number })
		if shown.question != nil || i < 0 {
			continue
		}
		rows = append(rows, row{run: b.runs[i], refusal: cmp.Or(refusals[shown.id()].refusal, shown.refusal)})
		delete(refusals, shown.id())
	}
	return rows, len(refusals)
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
	case keyEnd:
		b.cursor.move(1, now) // from no row, a move reaches only the first
		b.cursor.move(len(b.rows), now)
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
