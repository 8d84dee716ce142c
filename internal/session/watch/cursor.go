package watch

import (
	"slices"
	"time"
)

const (
	// settle is how long a person needs to notice that the list has changed.
	settle = time.Second
	// choosing is how long after a move the user is taken to be still at the keys.
	choosing = 10 * time.Second
)

// cursor is the user's choice of a row. A task can add rows, and make them go, at
// moments of its own choosing. Three rules keep a key from landing on such a row:
//
//   - Only a key puts the cursor on a row. If that row goes, the cursor is on none.
//   - The cursor stays with its row, wherever the row moves.
//   - If the list changed shortly before a move, the move may have ended on another row
//     than the user meant. That row takes no key until it has been on show for a while.
//
// So a flood can delay a key by that while, but no more.
type cursor struct {
	ids     []rowID
	changed time.Time
	chosen  rowID
	moved   time.Time
	ready   time.Time
}

// show takes the list as it is about to be drawn, and reports whether the chosen row has gone.
func (c *cursor) show(ids []rowID, now time.Time) (isLost bool) {
	if slices.Equal(ids, c.ids) {
		return false
	}
	wasChosen := c.index() >= 0
	c.ids = ids
	c.changed = now
	if c.index() >= 0 {
		return false
	}
	c.clear()
	return wasChosen
}

// index returns the chosen row's place, or -1.
func (c *cursor) index() int { return slices.Index(c.ids, c.chosen) }

func (c *cursor) clear() { c.chosen = rowID{} }

// move goes up or down by some rows. From no row, it goes to the first.
func (c *cursor) move(rows int, now time.Time) {
	if len(c.ids) == 0 {
		return
	}
	to := 0
	if from := c.index(); from >= 0 {
		to = min(max(from+rows, 0), len(c.ids)-1)
	}
	c.chosen = c.ids[to]
	c.moved = now
	if now.Sub(c.changed) < settle {
		c.ready = now.Add(settle)
	}
}

func (c *cursor) isInUse(now time.Time) bool { return c.index() >= 0 && now.Sub(c.moved) < choosing }

func (c *cursor) isReady(now time.Time) bool { return !now.Before(c.ready) }
