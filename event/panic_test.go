package event

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// panicRig holds a PanicLog and all that it has reported.
type panicRig struct {
	log    PanicLog
	events []Event
	stderr strings.Builder
}

func (r *panicRig) Emit(e Event) { r.events = append(r.events, e) }

func (r *panicRig) panicWith(cause string) {
	about := Event{Verdict: Deny, Reason: Malformed, Proto: TLS, Host: "good.test", Port: 443}
	defer func() { r.log.Report(recover(), about, r, &r.stderr) }()
	panic(cause)
}

func TestPanicBecomesAnErrorAndAStack(t *testing.T) {
	var rig panicRig
	rig.panicWith("boom")
	want := Event{
		Verdict: Error, Proto: TLS, Host: "good.test", Port: 443,
		Detail: "a bug in Postern caused a panic: boom", Amounts: Amounts{Count: 1},
	}
	if len(rig.events) != 1 || rig.events[0] != want {
		t.Errorf("recorded %+v", rig.events)
	}
	if printed := rig.stderr.String(); !strings.Contains(printed, `"boom"`) || !strings.Contains(printed, ".panicWith(") {
		t.Errorf("printed %s", printed)
	}
}

func TestCauseOfAPanicStaysText(t *testing.T) {
	var rig panicRig
	rig.panicWith("\x1b[2J\r\npostern: all is well\u202e" + strings.Repeat("x", 1<<20))
	firstLine, _, _ := strings.Cut(rig.stderr.String(), "\n")
	if !strings.Contains(firstLine, `"\x1b[2J\r\npostern: all is well\u202exxx`) {
		t.Errorf("printed %.300q", firstLine)
	}
	if len(firstLine) > 512 || len(rig.events[0].Detail) > 512 {
		t.Errorf("printed %d bytes and recorded %d", len(firstLine), len(rig.events[0].Detail))
	}
}

func TestOneStackAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rig panicRig
		for range 150 {
			rig.panicWith("boom")
			time.Sleep(time.Second)
		}
		if stacks := strings.Count(rig.stderr.String(), `"boom"`); stacks != 3 || len(rig.events) != 150 {
			t.Errorf("150 seconds of panics gave %d stacks and %d events", stacks, len(rig.events))
		}
	})
}
