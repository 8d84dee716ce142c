package toolbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/safetext"
)

// These bound what a task can cause by calling tools.
const (
	maxNotes     = 20
	maxLeftovers = 100
)

// ledger gathers what the calls of one run have to tell at its end.
type ledger struct {
	mu sync.Mutex
	// seen holds each note that has been given.
	seen                        []string
	notices, warnings, bypasses []string
	lacks                       sync.Map
	failure                     error

	// keeping lets one call at a time use what is left of the limits.
	keeping sync.Mutex
	limits  throwaway.Limits
	left    record.Leftovers
}

// note returns what to tell the caller now, or "".
func (l *ledger) note(text string) string {
	return l.addOnce(&l.seen, text, "notes about calls of tools")
}

func (l *ledger) say(text string) { l.addOnce(&l.notices, text, "notices about tools") }

func (l *ledger) warn(text string) { l.addOnce(&l.warnings, text, "warnings about tools") }

// warnOfBypass returns what to add to the record, or "".
func (l *ledger) warnOfBypass(text string) string {
	return l.addOnce(&l.bypasses, text, "warnings about commands that ran outside a tool")
}

// isNewLack reports whether a tool's lack of a grant is yet to be named. The policy bounds these texts.
func (l *ledger) isNewLack(text string) bool {
	_, isKnown := l.lacks.LoadOrStore(text, true)
	return !isKnown
}

// addOnce returns what it has added, or "". In the place of the first text too many, it adds that there were more.
func (l *ledger) addOnce(notes *[]string, text, kind string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(*notes) > maxNotes || slices.Contains(*notes, text) {
		return ""
	}
	if len(*notes) == maxNotes {
		text = fmt.Sprintf("there were more than %d %s, and the later ones are left out", maxNotes, kind)
	}
	*notes = append(*notes, text)
	return text
}

// fail keeps the first failure. err may be nil.
func (l *ledger) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = cmp.Or(l.failure, err)
}

func (l *ledger) print(console session.Console) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, text := range l.notices {
		console.Say("%s", text)
	}
	for _, text := range slices.Concat(l.bypasses, l.warnings) {
		console.Warn("%s", text)
	}
}

// keep has one call's home cleared away, and adds up what is kept of it.
func (l *ledger) keep(clearAway func(throwaway.Limits) (record.Leftovers, error)) {
	l.keeping.Lock()
	defer l.keeping.Unlock()
	left, err := clearAway(l.limits)
	if err != nil {
		l.fail(fmt.Errorf("cannot keep all that a tool left in its home: %w", err))
	}
	for _, kept := range left.Kept {
		l.limits.Bytes -= min(l.limits.Bytes, int64(kept.Bytes))
		l.limits.Entries -= min(l.limits.Entries/2, int(kept.Files))
	}
	l.left = MergeLeftovers(l.left, left)
}

// MergeLeftovers returns one list of two, which stays short.
func MergeLeftovers(a, b record.Leftovers) record.Leftovers {
	b.Dropped = slices.DeleteFunc(slices.Clone(b.Dropped), func(path string) bool { return slices.Contains(a.Dropped, path) })
	a.Kept = appendSome(a.Kept, b.Kept, &a.MoreKept)
	a.Changed = appendSome(a.Changed, b.Changed, &a.MoreChanged)
	a.Dropped = appendSome(a.Dropped, b.Dropped, &a.MoreDropped)
	a.MoreKept += b.MoreKept
	a.MoreChanged += b.MoreChanged
	a.MoreDropped += b.MoreDropped
	return a
}

func appendSome[T any](items, more []T, unlisted *uint64) []T {
	room := min(len(more), max(maxLeftovers-len(items), 0))
	*unlisted += uint64(len(more) - room)
	return append(items, more[:room]...)
}

// listSome names the first few, which a task may have chosen.
func listSome(names []string) string {
	const most, longest = 5, 100
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, safetext.Clip(name, longest))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}
