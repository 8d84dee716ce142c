package watch

import (
	"bufio"
	"errors"
	"os"
	"strings"

	"github.com/muesli/termenv"
	"golang.org/x/term"

	"github.com/postern/postern/internal/sys/cure"
)

// With wrapping off, a line that the terminal takes to be wider than we do cannot spill into the next.
const (
	wrapOff = termenv.CSI + "?7l"
	wrapOn  = termenv.CSI + "?7h"
)

// screen is the terminal. It is built on termenv and x/term because they do no work
// when the binary starts. A full-screen framework would slow every `postern run`.
type screen struct {
	in, out  *os.File
	saved    *term.State
	buffer   *bufio.Writer
	terminal *termenv.Output
	// drawn holds the lines that are on show.
	drawn []string
}

func openScreen(in, out *os.File) (*screen, error) {
	if !term.IsTerminal(int(in.Fd())) || !term.IsTerminal(int(out.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil, cure.With(errors.New("watch needs a terminal that can show a full screen"),
			"In a script, use `postern pending` and `postern log --follow`")
	}
	saved, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return nil, err
	}
	s := &screen{in: in, out: out, saved: saved, buffer: bufio.NewWriterSize(out, 64<<10)}
	s.terminal = termenv.NewOutput(s.buffer, termenv.WithProfile(termenv.ANSI))
	s.terminal.AltScreen()
	s.terminal.HideCursor()
	s.terminal.EnableBracketedPaste()
	_, _ = s.buffer.WriteString(wrapOff) // draw reports a failure
	return s, nil
}

// close gives the terminal back as it was, as far as it is still there.
func (s *screen) close() {
	_, _ = s.buffer.WriteString(wrapOn)
	s.terminal.DisableBracketedPaste()
	s.terminal.ShowCursor()
	s.terminal.ExitAltScreen()
	_ = s.buffer.Flush()
	_ = term.Restore(int(s.in.Fd()), s.saved)
}

// size gives the usual one for a terminal that tells none, such as a serial line.
func (s *screen) size() (width, height int) {
	width, height, err := term.GetSize(int(s.out.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}

// forget makes the next draw write every line.
func (s *screen) forget() { s.drawn = nil }

func (s *screen) ring() { _ = s.buffer.WriteByte('\a') }

// draw writes only the lines that have changed, which leaves a selection of text alone.
func (s *screen) draw(lines []line) error {
	drawn := make([]string, len(lines))
	for i, l := range lines {
		drawn[i] = s.paint(l)
		if i < len(s.drawn) && drawn[i] == s.drawn[i] {
			continue
		}
		s.terminal.MoveCursor(i+1, 1)
		s.terminal.ClearLine()
		_, _ = s.buffer.WriteString(drawn[i]) // Flush reports a failure
	}
	s.drawn = drawn
	return s.buffer.Flush()
}

// paint uses the terminal's own 16 colours, so the view suits a light theme as well as a dark one.
func (s *screen) paint(l line) string {
	var painted strings.Builder
	for _, part := range l {
		text := s.terminal.String(part.text)
		if part.colour != nil && !s.terminal.EnvNoColor() {
			text = text.Foreground(part.colour)
		}
		if part.isBold {
			text = text.Bold()
		}
		if part.isFaint {
			text = text.Faint()
		}
		if part.isReversed {
			text = text.Reverse()
		}
		painted.WriteString(text.String())
	}
	return painted.String()
}
