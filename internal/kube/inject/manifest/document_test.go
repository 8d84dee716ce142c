package manifest

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// The wanted values are what kubectl 1.34 makes of these.
func TestReadAsKubectl(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"old booleans", "a: [yes, On, Y, no, OFF, n, 'yes', !!str on, !!bool yes, yEs]", `{"a": [true, true, true, false, false, false, "yes", "on", true, "yEs"]}`},
		{"a repeated key", "a: {b: 1}\na: {c: 2}", `{"a": {"c": 2}}`},
		{"a key after a merge", "a: {<<: {b: 1, c: 1}, b: 2}", `{"a": {"b": 2, "c": 1}}`},
		{"a merge after a key", "a: {b: 2, <<: {b: 1}}", `{"a": {"b": 1}}`},
		{"a list of merges", "a: {<<: [{b: 1}, {b: 2, c: 2}]}", `{"a": {"b": 1, "c": 2}}`},
		{"a quoted merge key", `"<<": {b: 1}`, `{"<<": {"b": 1}}`},
		{"an alias as a key", "a: &k key\n*k : 1", `{"a": "key", "key": 1}`},
		{"an anchor that is set again", "a: &x 1\nb: &x 2\nc: *x", `{"a": 1, "b": 2, "c": 2}`},
		{"a binary key", "!!binary a2V5: 1", `{"key": 1}`},
		{"nulls", "a:\nb: ~\nc: Null", `{"a": null, "b": null, "c": null}`},
		{"a block without a last line break", "a: |\n  b", `{"a": "b\n"}`},
		{"escapes of JSON's own", `{"a": "\/\ud83d\ude00"}`, `{"a": "/😀"}`},
		{"a byte order mark", "\ufeffa: 1", `{"a": 1}`},
	} {
		if got := printFlow(readOne(t, c.text).Value); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestReadUTF16(t *testing.T) {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("a: é\r\n")
	if err != nil {
		t.Fatal(err)
	}
	if got := readOne(t, text).Value.Get("a").Text(); got != "é" {
		t.Errorf("got %q", got)
	}
}

func TestReadSplitsDocuments(t *testing.T) {
	for text, want := range map[string]string{
		"# top\n---\na: 1\n--- # next\n\n---\r\nb: |\n  ---\n...\n---": `3 {"a": 1};7 {"b": "---\n"};`,
		"{\"a\": 1}\n{\"b\":\n2} {\"c\": 3}\n":                         `1 {"a": 1};2 {"b": 2};3 {"c": 3};`,
		"{\"a\": 1}\n---\n{b: 2}\n":                                    `1 {"a": 1};3 {"b": 2};`,
	} {
		documents, err := Read([]byte(text))
		var got, whole string
		for _, d := range documents {
			whole += d.Text
			if d.Value != nil {
				got += fmt.Sprintf("%d %s;", d.Line, printFlow(d.Value))
			}
		}
		if err != nil || got != want || whole != text {
			t.Errorf("%q: got %s from %q, %v; want %s", text, got, whole, err, want)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	bomb := "a0: &a0 [x]\n"
	for i := range 60 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"a: 1\n---\nb: 1\n\tc: 2\n": "line 3",
		"a: 1\n--- {b: 2}\n":        "on a line of its own",
		"a: &x 1\n---\nb: *x\n":     "unknown anchor",
		"a: &x [*x]\n":              "contains itself",
		"<<: 1\n":                   "no map",
		bomb:                        "stand for more than",
	} {
		_, err := Read([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func readOne(t *testing.T, text string) Document {
	t.Helper()
	documents, err := Read([]byte(text))
	if err != nil || len(documents) != 1 {
		t.Fatalf("%d documents, %v, in\n%s", len(documents), err, text)
	}
	return documents[0]
}
