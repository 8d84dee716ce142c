package ask

import (
	"fmt"
	"slices"
	"time"
)

// A task can try any number of hosts. These bound what that costs the user, and Postern.
const (
	maxOpen      = 10
	maxPerMinute = 20
	maxPerRun    = 500
	// maxWaiting is for the connections of one question, and leaves most of the proxy's to allowed traffic.
	maxWaiting = 128
)

// quota counts a run's questions. The zero value has all of them left.
type quota struct {
	taken uint64
	// recent holds the times of those in the last minute.
	recent []time.Time
}

// take charges one more question beside those that are open, or returns the limit that it would pass.
func (q *quota) take(open int) error {
	q.recent = slices.DeleteFunc(q.recent, func(asked time.Time) bool { return time.Since(asked) >= time.Minute })
	switch {
	case q.taken == maxPerRun:
		return fmt.Errorf("the run has had its %d questions", maxPerRun)
	case open == maxOpen:
		return fmt.Errorf("%d questions are open", maxOpen)
	case len(q.recent) == maxPerMinute:
		return fmt.Errorf("the last minute had %d questions", maxPerMinute)
	}
	q.taken++
	q.recent = append(q.recent, time.Now())
	return nil
}
