package watch

import (
	"context"
	"io"
	"strings"

	"github.com/muesli/termenv"
)

type key int

const (
	keyNone key = iota
	keyUp
	keyDown
	keyPageUp
	keyPageDown
	keyHome
	keyEnd
	keyEscape
	keyAllow
	keySave
	keyDeny
	keyQuit
)

const escape = "\x1b"

func keyOf(sequence string) key {
	switch sequence {
	case "k", escape + "[A", escape + "OA":
		return keyUp
	case "j", "\t", escape + "[B", escape + "OB":
		return keyDown
	case escape + "[5~":
		return keyPageUp
	case escape + "[6~":
		return keyPageDown
	case "g", escape + "[H", escape + "OH", escape + "[1~":
		return keyHome
	case "G", escape + "[F", escape + "OF", escape + "[4~":
		return keyEnd
	case "a":
		return keyAllow
	case "s":
		return keySave
	case "d":
		return keyDeny
	case "q", "\x03": // Ctrl-C
		return keyQuit
	}
	return keyNone
}

// readKeys closes its result when the terminal is gone.
func readKeys(ctx context.Context, in io.Reader) <-chan key {
	keys := make(chan key)
	go func() {
		defer close(keys)
		var decoder keyDecoder
		buffer := make([]byte, 4096)
		for {
			count, err := in.Read(buffer)
			if err != nil {
				return
			}
			for _, pressed := range decoder.decode(buffer[:count]) {
				if !send(ctx, keys, pressed) {
					return
				}
			}
		}
	}()
	return keys
}

// keyDecoder takes no letter for a key that is part of an escape sequence, or of pasted text.
type keyDecoder struct {
	sequence  string
	isPasting bool
}

func (d *keyDecoder) decode(input []byte) []key {
	if string(input) == escape && !d.isPasting {
		d.sequence = ""
		return []key{keyEscape}
	}
	var keys []key
	for _, b := range input {
		if b == escape[0] {
			d.sequence = ""
		}
		d.sequence += string(rune(b))
		if !isWhole(d.sequence) {
			continue
		}
		pressed := keyOf(d.sequence)
		switch {
		case d.sequence == termenv.CSI+termenv.StartBracketedPasteSeq:
			d.isPasting = true
		case d.sequence == termenv.CSI+termenv.EndBracketedPasteSeq:
			d.isPasting = false
		case pressed != keyNone && !d.isPasting:
			keys = append(keys, pressed)
		}
		d.sequence = ""
	}
	return keys
}

// isWhole reports whether a byte or an escape sequence has ended.
func isWhole(sequence string) bool {
	const longest = 32
	last := sequence[len(sequence)-1]
	switch {
	case sequence == escape, sequence == escape+"[", sequence == escape+"O":
		return false
	case strings.HasPrefix(sequence, escape+"["):
		return last >= '@' || len(sequence) > longest
	}
	return true
}
