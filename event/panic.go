package event

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// PanicLog reports the panics that a server recovers from. Each one becomes an
// event. A task may be able to repeat a panic at will, so a PanicLog prints at
// most one stack a minute. The zero value is ready, and safe for concurrent use.
type PanicLog struct {
	// lastStack is in Unix seconds. An atomic.Uint32 would forbid copying the
	// structs that hold a PanicLog.
	lastStack uint32
}

// Report emits an [Error] event that names the cause, with the protocol and
// destination of about, and prints the stack to stderr, or to os.Stderr if that
// is nil. Call it from the deferred function that recovered, while the stack
// still shows where the panic began.
func (l *PanicLog) Report(cause any, about Event, events Sink, stderr io.Writer) {
	text := fmt.Sprintf("%.200s", fmt.Sprint(cause))
	// A blocked stderr must not hold the event back, nor a broken sink the stack.
	defer l.printStack(text, stderr)
	events.Emit(Event{
		Verdict: Error,
		Proto:   about.Proto,
		Host:    about.Host,
		IP:      about.IP,
		Port:    about.Port,
		Detail:  "a bug in Postern caused a panic: " + text,
		Amounts: Amounts{Count: 1},
	})
}

// printStack quotes the cause, because it may hold the task's text.
func (l *PanicLog) printStack(cause string, stderr io.Writer) {
	const secondsBetweenStacks = 60
	last := atomic.LoadUint32(&l.lastStack)
	now := uint32(time.Now().Unix())
	if now-last < secondsBetweenStacks || !atomic.CompareAndSwapUint32(&l.lastStack, last, now) {
		return
	}
	if stderr == nil {
		stderr = os.Stderr
	}
	fmt.Fprintf(stderr, "postern: recovered from a panic, which is a bug in Postern: %+q\n%s", cause, debug.Stack())
}
