package cases

import (
	"slices"
	"time"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// AwaitEvents is for cases that share one record, which read returns. It waits for the case's event,
// and returns what has been recorded since the earlier ones.
// The record gives the count of an event's repeats late, so such a line may be an earlier case's.
func (c Case) AwaitEvents(read func() testnet.Events, earlier testnet.Events) testnet.Events {
	var events testnet.Events
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		events = read()[len(earlier):]
		if c.Event == (event.Event{}) || events.Like(c.Event).Sum().Count > 0 {
			break
		}
	}
	return slices.DeleteFunc(events, func(e event.Event) bool {
		isExpected := c.Event != (event.Event{}) && len(testnet.Events{e}.Like(c.Event)) > 0
		isRepeat := slices.ContainsFunc(earlier.Like(e), func(old event.Event) bool { return old.Process == e.Process })
		return isRepeat && !isExpected
	})
}
