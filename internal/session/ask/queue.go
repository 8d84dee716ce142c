package ask

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// timeoutMemory is how long a question that nobody answered is not asked again.
// A program's retries then fail at once, and a user who comes back is asked afresh.
const timeoutMemory = 5 * time.Minute

// maxText bounds each text that a question takes from the task.
const maxText = 200

// Config connects a Queue to its run.
type Config struct {
	Timeout time.Duration
	// InGuest is set if it is a guest that names the processes.
	InGuest bool
	// Rules returns the rules in force for a tool, or for "", the task's.
	Rules func(tool string) *ruleset.Set
	// Allow changes the live policy. Every change, from anywhere, must then reach Queue.Settle.
	Allow func(context.Context, control.Change) error
	// Record takes each question as it ends.
	Record func(record.AnsweredQuestion)
	// Announce tells the user of a new question, on a goroutine of its own. Its context ends with the question.
	Announce func(context.Context, Question)
}

// Queue holds the questions of one run, for all its gateways.
type Queue struct {
	config     Config
	announcers sync.WaitGroup

	mu sync.Mutex
	// latest has the last question about each subject, open or not.
	latest  map[subject]*entry
	open    []*entry // oldest first
	quota   quota
	lookups lookups
	closed  bool
}

// Box is what one gateway serves.
type Box struct {
	// Tools is empty for the task's own box. Otherwise the box is that of the last tool,
	// and each was started by the one before it.
	Tools []string
	// Rules returns what all those tools allow.
	Rules func() *ruleset.Set
	// Events takes the gateway's events.
	Events event.Sink
}

// holders returns those who each need a rule for a connection. The task's name is "".
func (b Box) holders() []string {
	if len(b.Tools) == 0 {
		return []string{""}
	}
	return b.Tools
}

// Tool returns the name that the box's events have.
func (b Box) Tool() string {
	holders := b.holders()
	return holders[len(holders)-1]
}

// subject is what connections must have in common to share a question.
type subject struct {
	tool   string
	target ruleset.Target
}

// entry is a Question with its state.
type entry struct {
	Question
	subject subject
	timer   *time.Timer
	// life ends with the question, once answer is set.
	life   context.Context
	end    context.CancelFunc
	answer record.Answer
}

// NewQueue returns an empty Queue, which must be closed.
func NewQueue(config Config) *Queue {
	return &Queue{config: config, latest: make(map[subject]*entry)}
}

// Hold is proxy.Config.Ask for a box. Where one tool has started another, each that lacks
// the rule gets a question of its own, so that no yes widens a tool which it does not name.
func (q *Queue) Hold(ctx context.Context, box Box, attempt event.Event) (detail string) {
	for _, tool := range box.holders() {
		refusal := q.await(ctx, box, subject{tool, targetOf(attempt)}, attempt)
		if refusal != "" {
			return refusal
		}
	}
	return ""
}

// await waits for one question, and returns the detail of any refusal.
func (q *Queue) await(ctx context.Context, box Box, about subject, attempt event.Event) (refusal string) {
	e, refusal := q.join(box, about, attempt)
	if e == nil {
		return refusal
	}
	select {
	case <-e.life.Done():
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	e.Waiting--
	if ctx.Err() != nil {
		return "the program stopped waiting for the user's answer"
	}
	return q.describe(e.answer)
}

// join adds a waiter to the open question about an attempt, which it asks if need
// be. If there is nothing to wait for, it returns nil, and the detail of any refusal.
func (q *Queue) join(box Box, about subject, attempt event.Event) (_ *entry, refusal string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || !q.lacksRule(about) { // a rule may have come since the proxy looked
		return nil, ""
	}
	e := q.latest[about]
	if e == nil || e.isForgotten() {
		if err := q.quota.take(len(q.open)); err != nil {
			return nil, "the user was not asked, because " + err.Error()
		}
		e = q.ask(about, attempt)
	}
	q.lookups.noteConnection(toolHost{box.Tool(), about.target.Host})
	switch {
	case e.answer != "":
		return nil, q.describe(e.answer)
	case e.Waiting == maxWaiting:
		return nil, fmt.Sprintf("%d connections wait for the user's answer already", maxWaiting)
	}
	e.Waiting++
	return e, ""
}

// isForgotten reports whether a question that has ended may be asked again. Only a no lasts for the run.
func (e *entry) isForgotten() bool {
	return e.answer.Allows() || e.answer == record.AnswerTimeout && time.Since(e.Deadline) >= timeoutMemory
}

// ask opens a question. The lock is held.
func (q *Queue) ask(about subject, attempt event.Event) *entry {
	e := &entry{subject: about}
	e.Question.Question = record.Question{
		ID:      q.quota.taken,
		Asked:   record.Now(),
		Tool:    about.tool,
		Host:    about.target.Host.String(),
		Port:    about.target.Port,
		Rule:    q.ruleFor(about),
		Process: event.Process{PID: attempt.Process.PID, Exe: safetext.Clip(attempt.Process.Exe, maxText)},
	}
	if attempt.Method != http.MethodConnect { // that says only that a proxy is in use
		e.Method = safetext.Clip(attempt.Method, maxText)
		e.Path = safetext.Clip(attempt.Path, maxText)
	}
	e.ProcessIsClaim = q.config.InGuest && e.Process != event.Process{}
	e.Deadline = e.Asked.Add(q.config.Timeout)
	e.life, e.end = context.WithCancel(context.Background())
	e.timer = time.AfterFunc(q.config.Timeout, func() { q.endIfOpen(e, record.AnswerTimeout) })
	q.latest[about] = e
	q.open = append(q.open, e)
	announced := e.Question
	q.announcers.Go(func() { q.config.Announce(e.life, announced) })
	return e
}

// ruleFor returns a rule for the host if both web ports lack one, since HTTP often redirects to HTTPS. Otherwise it
// names the port. It also does if the run has only one of the two, which a tool's yes to that one must not change.
func (q *Queue) ruleFor(about subject) string {
	target := about.target
	lacks := func(tool string, port uint16) bool {
		return q.lacksRule(subject{tool, ruleset.Target{Host: target.Host, Port: port}})
	}
	isWeb := target.Port == 80 || target.Port == 443
	if isWeb && lacks(about.tool, 80) && lacks(about.tool, 443) && lacks("", 80) == lacks("", 443) {
		return target.Host.String()
	}
	return target.String()
}

func (q *Queue) lacksRule(about subject) bool {
	isOwn := func(netip.Addr) bool { return false } // the proxy asks about none of the machine's addresses
	return q.config.Rules(about.tool).IsUnlisted(about.target, isOwn)
}

func targetOf(e event.Event) ruleset.Target {
	host := ruleset.AddrHost(e.IP)
	if e.Host != "" {
		host, _ = ruleset.ParseHost(e.Host) // the gateway has parsed it before
	}
	return ruleset.Target{Host: host, Port: e.Port}
}

// describe returns the detail of a refusal that follows an answer.
func (q *Queue) describe(answer record.Answer) string {
	switch answer {
	case record.AnswerNo:
		return "the user said no"
	case record.AnswerTimeout:
		return fmt.Sprintf("the user did not answer within %s", q.config.Timeout)
	}
	return ""
}

// List returns the open questions, oldest first.
func (q *Queue) List() []Question {
	q.mu.Lock()
	defer q.mu.Unlock()
	questions := make([]Question, len(q.open))
	for i, e := range q.open {
		questions[i] = e.Question
	}
	return questions
}

// Answer ends a question as the user says. If the policy cannot take the rule of a yes, the question stays open.
func (q *Queue) Answer(ctx context.Context, reply Reply) error {
	if reply.Answer != record.AnswerNo && !reply.Answer.Allows() {
		return fmt.Errorf("%.20q is no answer; the answers are run, always and no", reply.Answer)
	}
	e := q.find(reply.ID)
	switch {
	case e == nil:
	case reply.Answer.Allows():
		source := cmp.Or(reply.Source, "an answer")
		return q.config.Allow(ctx, control.Change{Allow: []string{e.Rule}, Tool: e.Tool, Save: reply.Answer == record.AnswerAlways, Source: source})
	case q.endIfOpen(e, record.AnswerNo):
		return nil
	}
	return cure.With(errors.New("that question is no longer open"), "`postern pending` lists those that are")
}

// find returns nil unless the question is open.
func (q *Queue) find(id uint64) *entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.open {
		if e.ID == id {
			return e
		}
	}
	return nil
}

// Settle ends the questions that a change of the policy has answered.
func (q *Queue) Settle(change control.Change) {
	answer := record.AnswerRun
	if change.Save {
		answer = record.AnswerAlways
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range slices.Clone(q.open) {
		if !q.lacksRule(e.subject) {
			q.finish(e, answer)
		}
	}
}

func (q *Queue) endIfOpen(e *entry, answer record.Answer) (wasOpen bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e.answer != "" {
		return false
	}
	q.finish(e, answer)
	return true
}

// finish records the answer to an open question, and then releases its waiters. The lock is held.
func (q *Queue) finish(e *entry, answer record.Answer) {
	e.answer = answer
	e.timer.Stop()
	q.open = slices.DeleteFunc(q.open, func(other *entry) bool { return other == e })
	q.config.Record(record.AnsweredQuestion{Question: e.Question.Question, Answer: answer, Answered: record.Now()})
	e.end()
}

// Close ends the open questions, records the lookups that are left, and waits for every Announce.
func (q *Queue) Close() {
	q.mu.Lock()
	q.closed = true
	for len(q.open) > 0 {
		q.finish(q.open[0], record.AnswerEnded)
	}
	for len(q.lookups.held) > 0 {
		q.releaseOldestLookup()
	}
	q.mu.Unlock()
	q.announcers.Wait()
}
