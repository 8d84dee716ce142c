package terminal

import (
	"io"
	"time"
)

// Alert writes a control sequence that draws nothing, such as the bell, even while a
// full-screen program has the terminal. It first waits briefly for a pause in the
// task's output, because a read in the middle of a burst may have cut one of the task's sequences.
func (t *Terminal) Alert(sequence string) {
	const pause, patience = 10 * time.Millisecond, time.Second
	deadline := time.Now().Add(patience)
	t.mu.Lock()
	defer t.mu.Unlock()
	for time.Since(t.lastOutput) < pause && time.Now().Before(deadline) {
		t.mu.Unlock()
		time.Sleep(pause)
		t.mu.Lock()
	}
	_, _ = io.WriteString(t.out, sequence)
}
