package record

import "github.com/postern/postern/event"

// Totals sums a run's events by verdict. An audited attempt that failed counts as an error too.
type Totals struct {
	Allowed       uint64 `json:"allowed"`
	Denied        uint64 `json:"denied"`
	Audited       uint64 `json:"audited"`
	Errors        uint64 `json:"errors"`
	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`
}

// Add counts one event.
func (t *Totals) Add(e event.Event) {
	switch e.Verdict {
	case event.Allow:
		t.Allowed += e.Count
	case event.Deny:
		t.Denied += e.Count
	case event.Audit:
		t.Audited += e.Count
	}
	if Failed(e) {
		t.Errors += e.Count
	}
	t.BytesSent += e.BytesSent
	t.BytesReceived += e.BytesReceived
}

// Failed reports whether an attempt was let through and then failed. An audited
// one keeps its verdict, and has the failure as its detail.
func Failed(e event.Event) bool {
	return e.Verdict == event.Error || e.Verdict == event.Audit && e.Detail != ""
}
