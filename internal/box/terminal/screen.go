package terminal

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// screen follows the terminal modes that the task switches, so that those it
// leaves behind, by crashing or on purpose, can be switched back.
type screen struct {
	changed map[string]bool
	// partial is the start of a sequence that the last read cut.
	partial []byte
}

const (
	cursorMode      = "25" // the only one here that is on by default
	longestSequence = 64
)

var (
	modeSequence   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[\?([0-9;]+)([hl])`) })
	alternateModes = []string{"47", "1047", "1049"}
	// Cursor keys, the cursor, mouse reports, focus reports and bracketed paste.
	trackedModes = append([]string{"1", cursorMode, "1000", "1002", "1003", "1004", "1006", "2004"}, alternateModes...)
)

func (s *screen) watch(output []byte) {
	if len(s.partial) > 0 {
		output = append(s.partial, output...)
	}
	for _, match := range modeSequence().FindAllSubmatch(output, -1) {
		on := match[2][0] == 'h'
		for mode := range strings.SplitSeq(string(match[1]), ";") {
			s.set(mode, on)
		}
	}
	s.partial = nil
	if start := bytes.LastIndexByte(output, 0x1b); start >= 0 && len(output)-start < longestSequence {
		s.partial = bytes.Clone(output[start:]) // seeing a whole one again does no harm
	}
}

func (s *screen) set(mode string, on bool) {
	if !slices.Contains(trackedModes, mode) {
		return
	}
	if s.changed == nil {
		s.changed = make(map[string]bool)
	}
	onByDefault := mode == cursorMode
	s.changed[mode] = on != onByDefault
}

func (s *screen) isAlternate() bool {
	return slices.ContainsFunc(alternateModes, func(mode string) bool { return s.changed[mode] })
}

// undo returns the sequences that put every changed mode back.
func (s *screen) undo() string {
	var out strings.Builder
	for _, mode := range trackedModes {
		switch {
		case s.changed[mode] && mode == cursorMode:
			out.WriteString("\x1b[?" + mode + "h")
		case s.changed[mode]:
			out.WriteString("\x1b[?" + mode + "l")
		}
	}
	return out.String()
}
