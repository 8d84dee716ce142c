package record

import (
	"net"
	"strconv"
	"time"

	"github.com/postern/postern/event"
)

// Question is what --ask put to the user. Method, Path and Process.Exe hold text
// that the task chose: escape them before display.
type Question struct {
	// ID counts the run's questions from 1.
	ID    uint64    `json:"id"`
	Asked time.Time `json:"asked"`
	// Tool is empty if the connection is the task's own.
	Tool string `json:"tool,omitempty"`
	// Host is a name or an address.
	Host string `json:"host"`
	Port uint16 `json:"port"`
	// Rule is what a yes adds to the policy.
	Rule string `json:"rule"`
	// Process, Method and Path are those of the first connection. The last two are empty unless its request could be read.
	Process event.Process `json:"process,omitzero"`
	Method  string        `json:"method,omitempty"`
	Path    string        `json:"path,omitempty"`
}

// Destination returns HOST:PORT.
func (q Question) Destination() string { return net.JoinHostPort(q.Host, strconv.Itoa(int(q.Port))) }

// Answer is how a Question ended.
type Answer string

// The user gives the first three answers. The others refuse the connection, as AnswerNo does.
const (
	AnswerRun     Answer = "run"
	AnswerAlways  Answer = "always"
	AnswerNo      Answer = "no"
	AnswerTimeout Answer = "timeout"
	AnswerEnded   Answer = "ended"
)

// Allows reports whether the answer is a yes.
func (a Answer) Allows() bool { return a == AnswerRun || a == AnswerAlways }

// Words describes the answer for a person.
func (a Answer) Words() string {
	switch a {
	case AnswerRun:
		return "allowed for this run"
	case AnswerAlways:
		return "allowed for this project"
	case AnswerNo:
		return "denied"
	case AnswerTimeout:
		return "not answered in time"
	case AnswerEnded:
		return "still open when the run ended"
	}
	return "answered in a way that this Postern does not know"
}

// AnsweredQuestion is one entry of "questions" in run.json.
type AnsweredQuestion struct {
	Question
	Answer   Answer    `json:"answer"`
	Answered time.Time `json:"answered"`
}
