package record

import (
	"encoding/json"
	"io"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/safetext"
)

// defaultSizeCap bounds detailed lines. Allowed and other events each have
// this much, so that a busy build cannot crowd out its own refusals.
const defaultSizeCap = 64 << 20

// eventLog writes events.jsonl.
type eventLog struct {
	*foldedLog[eventKey]
	totals Totals // under the log's lock
}

func newEventLog(out io.Writer, sizeCap int64, fail func(error)) *eventLog {
	return &eventLog{foldedLog: newFoldedLog[eventKey](out, sizeCap, fail)}
}

func (l *eventLog) emit(e event.Event) {
	key := keyOfEvent(e)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.totals.Add(e)
		l.add(key, e.Amounts)
	}
}

func (l *eventLog) sum() Totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals
}

// eventKey is an event without its number, time and amounts, and with the task's text clipped.
type eventKey struct {
	event event.Event
	// isWrite is set for a writing request that used a credential.
	isWrite bool
}

func keyOfEvent(e event.Event) eventKey {
	isWrite := WroteWithCredential(e)
	e.V = 0
	e.Seq = 0
	e.Time = time.Time{}
	e.Amounts = event.Amounts{}
	for _, text := range [...]*string{&e.Host, &e.Method, &e.Path, &e.Model, &e.Operation, &e.Detail, &e.Process.Exe} {
		*text = safetext.Clip(*text, maxText)
	}
	return eventKey{event: e, isWrite: isWrite}
}

func (k eventKey) share() string {
	if k.event.Verdict == event.Allow {
		return "allowed"
	}
	return "others"
}

func (k eventKey) pastCap() eventKey {
	e := k.event
	kept := event.Event{Verdict: e.Verdict, Proto: e.Proto, Reason: e.Reason, Tool: e.Tool, Overflow: true}
	if k.isWrite { // so that no flood can hide a write
		kept.Credential = e.Credential
	}
	return eventKey{event: kept}
}

func (k eventKey) encode(seq uint64, amounts event.Amounts) ([]byte, error) {
	e := k.event
	e.V = event.Version
	e.Seq = seq
	e.Time = Now()
	e.Amounts = amounts
	return json.Marshal(e)
}
