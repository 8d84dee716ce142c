package testnet

import (
	"slices"
	"testing"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

// RunsDir is where User's records go.
func (n *Net) RunsDir() string { return n.Path("~/.local/state/postern/runs") }

// LastRun opens the latest record.
func (n *Net) LastRun() record.Record {
	n.tb.Helper()
	rec, err := record.Find(n.RunsDir(), "")
	Must(n.tb, err)
	return rec
}

// Events returns the latest record's events.
func (n *Net) Events() Events {
	n.tb.Helper()
	return ReadEvents(n.tb, n.LastRun().Dir)
}

// Events is a record's events, for assertions.
type Events []event.Event

// ReadEvents reads a record folder.
func ReadEvents(tb testing.TB, dir string) Events {
	tb.Helper()
	var events Events
	for e, err := range record.Events(dir) {
		Must(tb, err)
		events = append(events, e)
	}
	return events
}

// Like returns the events that agree with each field that is set in want,
// apart from V, Seq, Time, the amounts and the IDs of the process.
func (events Events) Like(want event.Event) Events {
	return slices.DeleteFunc(slices.Clone(events), func(e event.Event) bool {
		return differs(want.Verdict, e.Verdict) ||
			differs(want.Proto, e.Proto) ||
			differs(want.Host, e.Host) ||
			differs(want.IP, e.IP) ||
			differs(want.Port, e.Port) ||
			differs(want.Reason, e.Reason) ||
			differs(want.Method, e.Method) ||
			differs(want.Path, e.Path) ||
			differs(want.Model, e.Model) ||
			differs(want.Tool, e.Tool) ||
			differs(want.Rule, e.Rule) ||
			differs(want.Detail, e.Detail) ||
			differs(want.Credential, e.Credential) ||
			differs(want.Operation, e.Operation) ||
			differs(want.DNSType, e.DNSType) ||
			differs(want.Overflow, e.Overflow) ||
			differs(want.Process.Exe, e.Process.Exe)
	})
}

func differs[T comparable](want, got T) bool {
	var unset T
	return want != unset && want != got
}

// Sum adds the events up.
func (events Events) Sum() (sum event.Amounts) {
	for _, e := range events {
		sum.Add(e.Amounts)
	}
	return sum
}

// Want fails the test unless an attempt like want was recorded.
func (events Events) Want(tb testing.TB, want event.Event) {
	tb.Helper()
	if events.Like(want).Sum().Count == 0 {
		tb.Errorf("no event like %+v\namong %+v", want, events)
	}
}

// WantNoDenial fails the test if anything was refused or failed.
func (events Events) WantNoDenial(tb testing.TB) {
	tb.Helper()
	for _, e := range events {
		if e.Verdict != event.Allow {
			tb.Errorf("recorded %+v", e)
		}
	}
}
