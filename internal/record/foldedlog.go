package record

import (
	"io"
	"sync"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/safetext"
)

const (
	foldInterval = 500 * time.Millisecond
	// Totals past the cap are written on every overflowTicks-th tick.
	overflowTicks = 20
	// maxFolds bounds the memory that remembering recent lines takes.
	maxFolds = 8192
	// maxText bounds each field that the task can choose.
	maxText = 512
)

// lineKey is what the repeats of a line share.
type lineKey[K any] interface {
	comparable
	// share names the lines with which this one shares a size cap.
	share() string
	// pastCap returns the little that is kept of the line once that cap is reached.
	pastCap() K
	// encode returns the line's JSON.
	encode(seq uint64, amounts event.Amounts) ([]byte, error)
}

// foldedLog is one stream of a record. It writes a first occurrence at once, and folds its repeats.
type foldedLog[K lineKey[K]] struct {
	out     io.Writer
	sizeCap int64
	fail    func(error)
	ticker  *time.Timer

	mu       sync.Mutex
	closed   bool // also set by a failed write: nothing may follow a torn line
	seq      uint64
	ticks    int
	written  map[string]int64 // bytes, by share
	recent   folds[K]
	overflow folds[K]
}

// folds holds the unwritten amounts of lines, in the order first seen.
type folds[K comparable] struct {
	pending map[K]*event.Amounts
	order   []K
}

func newFoldedLog[K lineKey[K]](out io.Writer, sizeCap int64, fail func(error)) *foldedLog[K] {
	l := &foldedLog[K]{out: out, sizeCap: sizeCap, fail: fail, written: make(map[string]int64)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ticker = time.AfterFunc(foldInterval, l.tick)
	return l
}

// add must be called with the lock held.
func (l *foldedLog[K]) add(key K, amounts event.Amounts) {
	if l.closed {
		return
	}
	set := &l.recent
	if l.written[key.share()] >= l.sizeCap {
		set = &l.overflow
		key = key.pastCap()
	}
	if pending := set.pending[key]; pending != nil {
		pending.Add(amounts)
		return
	}
	if len(set.order) >= maxFolds {
		l.flush(set)
		*set = folds[K]{}
	}
	if set.pending == nil {
		set.pending = make(map[K]*event.Amounts)
	}
	set.pending[key] = new(event.Amounts)
	set.order = append(set.order, key)
	l.write(l.appendLine(nil, key, amounts))
}

func (l *foldedLog[K]) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	l.flush(&l.recent)
	l.ticks++
	if l.ticks%overflowTicks == 0 {
		l.flush(&l.overflow)
	}
	l.ticker.Reset(foldInterval)
}

// flush writes the pending repeats and forgets lines that had none.
func (l *foldedLog[K]) flush(set *folds[K]) {
	var lines []byte
	kept := set.order[:0]
	for _, key := range set.order {
		pending := set.pending[key]
		if *pending == (event.Amounts{}) {
			delete(set.pending, key)
			continue
		}
		lines = l.appendLine(lines, key, *pending)
		*pending = event.Amounts{}
		kept = append(kept, key)
	}
	set.order = kept
	l.write(lines)
}

func (l *foldedLog[K]) appendLine(lines []byte, key K, amounts event.Amounts) []byte {
	l.seq++
	line, err := key.encode(l.seq, amounts)
	if err != nil {
		l.fail(err)
		return lines
	}
	line = append(safetext.JSON(line), '\n')
	l.written[key.share()] += int64(len(line))
	return append(lines, line...)
}

func (l *foldedLog[K]) write(lines []byte) {
	if len(lines) == 0 || l.closed {
		return
	}
	if _, err := l.out.Write(lines); err != nil {
		l.closed = true
		l.fail(err)
	}
}

func (l *foldedLog[K]) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ticker.Stop()
	l.flush(&l.recent)
	l.flush(&l.overflow)
	l.closed = true
}
