package vm

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/internal/sys/safetext"
)

const (
	maxLine  = 300
	maxLines = 4
	// kernelPanic marks the line that says why. A long trace follows it.
	kernelPanic = "Kernel panic - not syncing: "
)

// transcript keeps the last lines of a console or a stderr, whose text is untrusted.
type transcript struct {
	// panicked is closed at a kernel's panic, and finished at the end of the text.
	panicked, finished chan struct{}

	mu    sync.Mutex
	lines []string
	// isFinal is set once the line that says most has come.
	isFinal bool
}

// transcribe reads source to its end, and closes it.
func transcribe(source io.ReadCloser) *transcript {
	t := &transcript{panicked: make(chan struct{}), finished: make(chan struct{})}
	go func() {
		defer close(t.finished)
		defer source.Close()
		t.read(source)
	}()
	return t
}

// read takes a long line for several.
func (t *transcript) read(source io.Reader) {
	reader := bufio.NewReaderSize(source, maxLine)
	for {
		line, err := reader.ReadSlice('\n')
		t.add(strings.TrimSpace(string(line)))
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

func (t *transcript) add(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if line == "" || t.isFinal {
		return
	}
	t.lines = append(t.lines, line)
	t.lines = slices.Delete(t.lines, 0, max(len(t.lines)-maxLines, 0))
	isKernelPanic := strings.Contains(line, kernelPanic)
	t.isFinal = isKernelPanic || strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	if isKernelPanic {
		close(t.panicked)
	}
}

// summary returns the lines as one, safe to print. It gives a writer that is ending a moment to finish.
func (t *transcript) summary() string {
	select {
	case <-t.finished:
	case <-t.panicked:
	case <-time.After(200 * time.Millisecond):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return safetext.Escape(strings.Join(t.lines, " | "))
}
