package fleet

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/postern/postern/internal/review/monitor"
)

// cursor says how much of one pod's counts is in the totals already.
type cursor struct {
	// Marks is keyed by a hash of the series, so that long names take no room.
	Marks   map[uint64]mark   `json:"marks,omitempty"`
	Connect monitor.Histogram `json:"connect,omitzero"`
	// Reported is set once the pod's file has been counted and named as unreadable.
	Reported bool `json:"reported,omitempty"`
	// Gone is when the pod was first missed.
	Gone time.Time `json:"gone,omitzero"`

	// read is the hash of the last file read, since most files stay as they are.
	read [sha256.Size]byte
	// turn orders the pods within a round.
	turn time.Time
}

// mark is the highest value seen of one series.
type mark struct {
	Value uint64 `json:"value"`
	// First is the series' first event, in Unix seconds.
	First int64 `json:"first"`
}

// advance returns what counts has beyond all that the cursor has seen. An error
// says that some series were left out.
func (c *cursor) advance(counts monitor.Counts) (gained monitor.Counts, err error) {
	gained.Connect = counts.Connect.Combine(c.Connect, excess)
	c.Connect = c.Connect.Combine(gained.Connect, sum)
	if c.Marks == nil {
		c.Marks = make(map[uint64]mark)
	}
	for _, series := range counts.Series {
		key := hashOf(series)
		seen, known := c.Marks[key]
		if !known && len(c.Marks) >= maxPodSeries {
			err = fmt.Errorf("it has had more than %d series", maxPodSeries)
			continue
		}
		// A series with a later first event was retired by the gateway, and has begun anew.
		if !known || series.First.Unix() > seen.First {
			seen = mark{First: series.First.Unix()}
		}
		series.Value = excess(series.Value, seen.Value)
		if series.Value > 0 {
			c.Marks[key] = mark{Value: sum(seen.Value, series.Value), First: seen.First}
			gained.Series = append(gained.Series, series)
		}
	}
	return gained, err
}

func hashOf(series monitor.Series) uint64 {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q %q", series.Family, series.Labels))
	return binary.BigEndian.Uint64(hash[:])
}

// maxCount is where counts stop, since Prometheus cannot add 1 to a larger number.
const maxCount = 1 << 53

// sum cannot wrap around, which Prometheus would take for a reset.
func sum(a, b uint64) uint64 { return min(min(a, maxCount)+min(b, maxCount), maxCount) }

// excess is how far a lies above b, or 0.
func excess(a, b uint64) uint64 {
	a = min(a, maxCount)
	return a - min(a, b)
}
