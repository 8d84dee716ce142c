package notice

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/event"
)

const (
	// maxNotices bounds the refusals that a run prints, and maxNotes its other remarks.
	maxNotices = 20
	maxNotes   = 4
	// longRun is the age from which a run is likely to be still live when its notice is read.
	longRun = 30 * time.Second
)

// Board is an event.Sink that announces each refused destination once.
// Printing happens on its own goroutine, so a blocked stderr stalls no decision.
type Board struct {
	out     io.Writer
	started time.Time
	queue   chan announcement // closed by Close; it has room for every notice
	done    chan struct{}     // closed when the queue is drained

	mu        sync.Mutex
	closed    bool
	announced map[subject]bool
	recent    []event.Event
	print     func(string) bool
	held      []announcement
	notes     int
	// preset would allow what the task is refused, if it is not "".
	preset string
}

// announcement is one notice.
type announcement struct {
	message string
	// whileLive is the message with a cure that works only during the run, if there is one.
	whileLive string
	// askable says that --ask would have held the attempt.
	askable bool
}

// subject is what a notice is about: a destination, and why it failed.
type subject struct {
	tool        string
	destination string
	verdict     event.Verdict
	reason      event.Reason
	dnsType     string
	isRemark    bool
}

func subjectOf(e event.Event) subject {
	return subject{e.Tool, e.Destination(), e.Verdict, e.Reason, e.DNSType, isRemark(e)}
}

// NewBoard returns a Board that prints to out.
func NewBoard(out io.Writer) *Board {
	b := &Board{
		out:       out,
		queue:     make(chan announcement, maxNotices+1+maxNotes),
		started:   time.Now(),
		done:      make(chan struct{}),
		announced: make(map[subject]bool),
	}
	go b.deliver()
	return b
}

// PrintWith routes notices through print. Those that it declines are held for Close.
func (b *Board) PrintWith(print func(message string) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.print = print
}

// SuggestPreset makes a preset the cure for each host that is not allowed.
func (b *Board) SuggestPreset(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.preset = name
}

// Emit announces e if it is the first of its kind.
func (b *Board) Emit(e event.Event) {
	if e.Verdict == event.Allow || e.Count == 0 {
		return
	}
	about := subjectOf(e)
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.Verdict == event.Deny {
		b.remember(e)
	}
	// Under audit the connection follows its lookup, and says more.
	if e.Verdict == event.Audit && e.Proto == event.DNS && e.DNSType == "" {
		return
	}
	if b.closed || b.announced[about] || len(b.announced) > maxNotices {
		return
	}
	b.announced[about] = true
	if len(b.announced) > maxNotices {
		b.queue <- announcement{message: "postern: there are more; from here on they go only to the record\n"}
		return
	}
	b.queue <- b.announcementOf(e)
}

func (b *Board) announcementOf(e event.Event) announcement {
	fix := Fix(e)
	if b.preset != "" && e.Reason == event.NotAllowed && e.Tool == "" {
		return announcement{message: messageWith(e, "--preset "+b.preset)}
	}
	a := announcement{message: messageWith(e, fix), askable: liveFix(e) != "" && lacksRule(e)}
	if time.Since(b.started) >= longRun {
		a.whileLive = messageWith(e, withLiveFix(e, fix))
	}
	return a
}

// Note prints a message as it would a notice. Only a run's first few are printed.
func (b *Board) Note(message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed && b.notes < maxNotes {
		b.notes++
		b.queue <- announcement{message: message}
	}
}

// Interject prints a message that is of use only now, and drops it if that is declined. It waits for stderr.
func (b *Board) Interject(message string) { b.printNow(message) }

func (b *Board) printNow(message string) (printed bool) {
	b.mu.Lock()
	print := b.print
	b.mu.Unlock()
	if print != nil {
		return print(message)
	}
	_, _ = io.WriteString(b.out, message)
	return true
}

func (b *Board) deliver() {
	defer close(b.done)
	for a := range b.queue {
		if !b.printNow(cmp.Or(a.whileLive, a.message)) {
			b.held = append(b.held, a)
		}
	}
}

// Close prints what is queued and what was held.
func (b *Board) Close() {
	b.mu.Lock()
	b.closed = true
	close(b.queue)
	b.mu.Unlock()
	<-b.done
	var text strings.Builder
	for _, a := range b.held {
		text.WriteString(a.message)
	}
	if slices.ContainsFunc(b.held, func(a announcement) bool { return a.askable }) {
		text.WriteString("postern: `postern watch` shows refusals as they happen, and with --ask such a connection waits for your answer\n")
	}
	_, _ = io.WriteString(b.out, text.String())
}
