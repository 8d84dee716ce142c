// Package ask keeps the questions of a run with --ask, while the proxy holds
// the connections that they are about.
//
// Nothing here lets a connection through. A yes is an ordinary change of the
// live policy, and the proxy asks the rules again when its wait has ended.
// Answers come only from the control channel and the desktop, which the task cannot reach.
package ask

import (
	"cmp"
	"fmt"
	"time"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/safetext"
)

// Question is one that is still open.
type Question struct {
	record.Question
	// Deadline is when the question ends as a refusal.
	Deadline time.Time `json:"deadline"`
	// Waiting counts the connections that are held. It is 0 if the program has given up, and a yes then serves its next try.
	Waiting int `json:"waiting"`
	// ProcessIsClaim is set if only a guest says which program this is.
	ProcessIsClaim bool `json:"process_is_claim,omitempty"`
}

// Scope says all that a yes allows, which can be more than the question's one destination.
func (q Question) Scope() string {
	scope := q.Rule
	if q.Rule == q.Host {
		scope += " on ports 80 and 443"
	}
	return scope + ToolScope(q.Tool)
}

// ToolScope ends a phrase about a grant. One for a tool widens the run as well, since a tool never has more than the run.
func ToolScope(tool string) string {
	if tool == "" {
		return ""
	}
	return ", for the tool " + safetext.Escape(tool) + " and for the run too"
}

// Who names the program, and its tool if it has one. The text is escaped.
func (q Question) Who() string {
	who := cmp.Or(safetext.Escape(q.Process.Exe), "a program")
	if q.Process.PID != 0 {
		who += fmt.Sprintf(" (pid %d)", q.Process.PID)
	}
	if q.ProcessIsClaim { // first, where a long name cannot push it out of sight
		who = "what the guest calls " + who
	}
	if q.Tool != "" {
		who += " of the tool " + safetext.Escape(q.Tool)
	}
	return who
}

// Request returns the method and the path, escaped, or "" if they could not be read.
func (q Question) Request() string {
	if q.Method == "" {
		return ""
	}
	return safetext.Escape(q.Method + " " + q.Path)
}

// Reply is the user's answer to one question.
type Reply struct {
	ID uint64 `json:"id"`
	// Answer is record.AnswerRun, record.AnswerAlways or record.AnswerNo.
	Answer record.Answer `json:"answer"`
	// Source says for the record where a yes was given, as control.Change does.
	Source string `json:"source,omitempty"`
}

// The operations of the control channel. List returns the open questions, oldest
// first, and none for a run without --ask. Answer fails if the question has ended.
var (
	List   = control.Operation[struct{}, []Question]{Name: "questions", Purpose: "list its questions"}
	Answer = control.Operation[Reply, struct{}]{Name: "answer", Purpose: "take an answer"}
)
