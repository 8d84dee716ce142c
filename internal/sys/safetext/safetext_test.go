package safetext

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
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

func FuzzPrintable(f *testing.F) {
	f.Add("a\x1b\x7f\u009b\u202e\U000e0041😀\xff")
	f.Fuzz(func(t *testing.T, text string) {
		encoded, _ := json.Marshal(text)
		var before, after string
		safe := JSON(encoded)
		if json.Unmarshal(encoded, &before) != nil || json.Unmarshal(safe, &after) != nil || before != after {
			t.Errorf("%s became %s", encoded, safe)
		}
		if shown := Escape(text) + string(safe); strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%q is shown as %q", text, shown)
		}
	})
}
