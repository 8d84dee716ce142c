package safetext

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{"bücher ok": "bücher ok", "a\x1b[2J\r\n": `a\x1b[2J\r\n`, "\u202e\u009b\xff": `\u202e\u009b\xff`} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
	if got := Command([]string{"sh", "a;b c", "it's", ""}); got != `sh 'a;b c' 'it'\''s' ''` {
		t.Errorf("Command gives %s", got)
	}
	if got := Clip("ääää", 6); got != "ä..." {
		t.Errorf("Clip gives %q", got)
	}
}

func FuzzClip(f *testing.F) {
	f.Add("ääää", uint8(6))
	f.Add("four", uint8(2))
	f.Add("fits", uint8(4))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		clipped := Clip(text, int(limit))
		switch {
		case len(clipped) > int(limit):
			t.Errorf("%q is longer than %d bytes", clipped, limit)
		case len(text) <= int(limit) && clipped != text:
			t.Errorf("%q fits, but became %q", text, clipped)
		case !strings.HasPrefix(text, strings.TrimRight(clipped, ".")):
			t.Errorf("%q is not the start of %q", clipped, text)
		case utf8.ValidString(text) && !utf8.ValidString(clipped):
			t.Errorf("%q was cut inside a character: %q", text, clipped)
		}
	})
}

func TestShellReadsCommandBackAsTheSameWords(t *testing.T) {
	words := []string{"", "a b", "it's", "''", "$HOME", "`id`", "a;b", "*", "~", "#x", `back\slash`, "a=b,c@d", "bücher"}
	output, err := exec.Command("sh", "-c", `printf '%s\n' `+Command(words)).Output()
	if want := strings.Join(words, "\n") + "\n"; err != nil || string(output) != want {
		t.Errorf("the shell read %q (%v), want %q", output, err, want)
	}
}

// FuzzPrintable checks that all output is printable, and that JSON keeps its meaning.
func FuzzPrintable(f *testing.F) {
	f.Add("a\x1b\x7f\u009b\u202e\U000e0041😀\xff")
	f.Fuzz(func(t *testing.T, text string) {
		encoded, _ := json.Marshal(text)
		var before, after string
		safe := JSON(encoded)
		if json.Unmarshal(encoded, &before) != nil || json.Unmarshal(safe, &after) != nil || before != after {
			t.Errorf("%s became %s", encoded, safe)
		}
		shown := Escape(text) + string(safe)
		unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
		if !utf8.ValidString(shown) || strings.ContainsFunc(shown, unprintable) {
			t.Errorf("%q is shown as %q", text, shown)
		}
	})
}
