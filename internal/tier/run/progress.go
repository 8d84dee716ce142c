package run

import (
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/workspace"
)

// copyProgress shows how far a copy has got: in place on a terminal, and now and then in a log.
type copyProgress struct {
	out          io.Writer
	inPlace      bool
	shown        bool
	last         time.Time
	files, bytes uint64
}

func newCopyProgress(out io.Writer) *copyProgress {
	return &copyProgress{out: out, inPlace: term.IsTerminal(unix.Stderr), last: time.Now()}
}

func (p *copyProgress) String() string {
	return notice.Count(p.files, "file") + ", " + workspace.Size(p.bytes)
}

// add counts one more file.
func (p *copyProgress) add(size uint64) {
	p.files++
	p.bytes += size
	interval := 2 * time.Second
	format := "postern: copying: %s\n"
	if p.inPlace {
		interval = 100 * time.Millisecond
		format = "\rpostern: copying: %s\x1b[K"
	}
	if time.Since(p.last) >= interval {
		p.last = time.Now()
		p.shown = true
		fmt.Fprintf(p.out, format, p)
	}
}

// end clears the terminal's line.
func (p *copyProgress) end() {
	if p.inPlace && p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
