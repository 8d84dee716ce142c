package terminal

import (
	"slices"
	"testing"
)

func TestUndoIgnoresHowOutputIsSplit(t *testing.T) {
	for output, want := range map[string]string{
		"plain \x1b[31mred\x1b[0m":           "",
		"\x1b[?1049h\x1b[?25l":               "\x1b[?25h\x1b[?1049l",
		"\x1b[?1000;1006;9999h":              "\x1b[?1000l\x1b[?1006l",
		"\x1b[?2004h\x1b[?25l\x1b[?2004;25l": "\x1b[?25h",
		"\x1b[?25l\x1b[?25h":                 "",
	} {
		for size := 1; size <= len(output); size++ {
			var s screen
			for part := range slices.Chunk([]byte(output), size) {
				s.watch(part)
			}
			if got := s.undo(); got != want {
				t.Errorf("%q in parts of %d: got %q, want %q", output, size, got, want)
			}
		}
	}
}
