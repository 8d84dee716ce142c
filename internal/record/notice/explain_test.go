package notice

import (
	"testing"

	"github.com/postern/postern/event"
)

func TestAGapInTheRecordIsNoFailedRequest(t *testing.T) {
	gap := event.Event{Verdict: event.Error, Proto: event.IP, Detail: "the record may lack attempts: no counter"}
	got := Message(gap)
	if got != "postern: the record may lack attempts: no counter\n" {
		t.Errorf("got %q", got)
	}
}
