package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/postern/postern/internal/sys/cure"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func read(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	must(tb, err)
	return string(data)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(cure.Explain(err), text) {
		t.Errorf("got the error %v, want %q", err, text)
	}
}

func describe(p Policy) string { return strings.Join(p.Grants(), "\n") + "\n" }

// meaning returns what the files say once they are merged.
func meaning(tb testing.TB, texts ...string) string {
	tb.Helper()
	var merged Policy
	for _, text := range texts {
		p, err := Parse("p.yaml", []byte(text))
		if err != nil {
			return cure.Explain(err)
		}
		merged.Merge(p)
	}
	return describe(merged)
}

func TestFormat1KeepsItsMeaning(t *testing.T) {
	if got, want := meaning(t, read(t, "testdata/policy-v1.yaml")), read(t, "testdata/policy-v1.txt"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

const clean = "version: 1\nnetwork:\n  allow:\n    - example.com\n    - \"*.example.org\"\n  host_ports: [8080]\n"

func inUTF16(tb testing.TB, order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	must(tb, err)
	return encoded
}

func typedForms(tb testing.TB) map[string]string {
	const asJSON = `{"network": {"allow": ["https:\/\/example.com", "*.example.org"], "host_ports": [8080]}}`
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	return map[string]string{
		"CRLF":             with("\n", "\r\n"),
		"CR":               with("\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"UTF-16LE":         inUTF16(tb, unicode.LittleEndian, unicode.UseBOM, clean),
		"UTF-16BE":         inUTF16(tb, unicode.BigEndian, unicode.UseBOM, clean),
		"JSON, BOM":        "\ufeff" + asJSON,
		"JSON, UTF-16":     inUTF16(tb, unicode.LittleEndian, unicode.UseBOM, asJSON),
		"JSON, spread out": "\t" + strings.ReplaceAll(asJSON, `": `, "\"\n\t:\n\t") + "\n\t\n",
		"JSON, nulls":      strings.Replace(asJSON, "{", `{"presets": null, "models": null, `, 1),
		"JSON, no proxy":   strings.Replace(asJSON, `"allow"`, `"upstream_proxy": null, "allow"`, 1),
		"JSON":             `{"$schema":"x","network":{"allow":["https:\/\/example.com","*.example.org"],"host_ports":[8080]}}`,
		"JSON with tabs":   "{\n\t\"network\": {\n\t\t\"allow\": [\"example.com\", \"*.example.org\"],\n\t\t\"host_ports\": [8080]\n\t}\n}\n",
		"upper case":       strings.ToUpper(clean),
		"trailing dot":     with(".com", ".com.", ".org", ".org."),
		"pasted URL":       with("example.com", "https://example.com/"),
		"quoted numbers":   with("1", `"1"`, "8080", "'8080'"),
		"single value":     with("[8080]", "8080"),
		"document marks":   "---\n" + clean + "...\n---\n",
		"order, repeats":   "network: {host_ports: [8080, 8080], allow: ['*.example.org', &a example.com, *a, {host: example.com}]}",
		"empty sections":   clean + "filesystem:\npresets: []\n",
	}
}

func TestTypedFormsMeanTheSame(t *testing.T) {
	const want = "allow       *.example.org\nallow       example.com\nhost port   8080 on your localhost\n"
	for name, text := range typedForms(t) {
		if got := meaning(t, text); got != want {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
	flags, err := Flags{Allow: []string{"*.Example.org., https://example.com/,"}, HostPorts: []string{"8080"}}.Policy()
	if got := describe(flags); err != nil || got != want {
		t.Errorf("flags: %v\n%s", err, got)
	}
}

// Policies of version 1 may rely on this: some programs take "null" as the name of a driver.
func TestScalarsAreTakenAsWritten(t *testing.T) {
	p, err := Parse("p.yaml", []byte("environment: {set: {A: null, B: no, C: 010}}"))
	if set := p.Environment.Set; err != nil || set["A"] != "null" || set["B"] != "no" || set["C"] != "010" {
		t.Errorf("got %v (%v)", set, err)
	}
}

func TestUTF16NeedsItsByteOrderMark(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		_, err := Parse("p.yaml", []byte(inUTF16(t, order, unicode.IgnoreBOM, clean)))
		wantError(t, err, "p.yaml:1: this line has NUL bytes, as in UTF-16 without a byte order mark; save the file as UTF-8")
	}
}

// Every string that JSON can hold is read as the JSON library reads it.
func FuzzJSONString(f *testing.F) {
	seeds := []string{
		`a\/b`, `\\/`, `\ud83d\ude00`, `\uD83D\uDE00\\ud83d`, `\u0022\b\f\n\r\t`, `\uFFFD`, "null", " # a: b ",
		"a\u0085 b\u2028 c", "\x7f\u0080\ufeff\ufffd\uffff",
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, written string) {
		var want string
		if json.Unmarshal([]byte(`"`+written+`"`), &want) != nil {
			return
		}
		p, err := Parse("p", []byte(`{"environment": {"set": {"A": "`+written+`"}}}`))
		isBroken := !utf8.ValidString(written) || strings.Contains(want, "\ufffd") && !spellsReplacement([]byte(written))
		if isBroken || strings.Contains(want, "\x00") {
			wantError(t, err, "p:1: ")
		} else if got := p.Environment.Set["A"]; err != nil || got != want {
			t.Errorf("%s: got %q (%v), want %q", written, got, err, want)
		}
	})
}

const allowList = "network:\n  allow:\n    - example.com\n"

var mistakes = []struct {
	text string
	line int
	fix  string
}{
	{"version: 1\nnetwrk:\n", 2, `did you mean "network"?`},
	{"network:\n  host-ports: [1]\n", 2, `did you mean "host_ports"?`},
	{"network:\nallow: [a.test]\n", 2, `indent it under "network:"`},
	{"network.allow: [a.test]\n", 1, `indent "allow:" under "network:"`},
	{"filesystem.read: [a]\n", 1, `indent "read:" under "filesystem:"`},
	{"filesystem:\nkeep: [~/.a]\n", 2, `indent it under "filesystem:"`},
	{allowList + "  Allow: []\n", 4, "merge it into the one on line 2"},
	{"environment:\n  set:\n    A: 1\n    A: 2\n", 4, "is repeated"},
	{allowList + "\t- b.test\n", 4, "replace the tab"},
	{"network:\n\tallow: []\n", 2, "replace the tab"},
	{allowList + "    - *.example.org\n", 4, `write "*.example.org"`},
	{"network:\n  allow: ['a.test', **.example.org]\n", 2, `write "**.example.org"`},
	{allowList + "    - [2001:db8::1]:443\n", 4, `write "[2001:db8::1]:443"`},
	{allowList + "    - https://b.test/v1/x\n", 4, `write "b.test"`},
	{allowList + "    - b.test/v1\n", 4, `write "b.test"`},
	{allowList + "    - ssh://b.test\n", 4, "write HOST:PORT"},
	{allowList + "    - git@b.test\n", 4, "no user name"},
	{allowList + "    - b.test, c.test\n", 4, "an item of its own"},
	{allowList + "    - b.test: 22\n", 4, "without a space"},
	{allowList + "    - localhost:3000\n", 4, "--host-port"},
	{allowList + "    - !b.test\n", 4, "in quotes"},
	{allowList + "    -\n", 4, "a value is missing"},
	{allowList + "    - host: b.test\n      methods: []\n", 5, "this list is empty"},
	{allowList + "    - methods: [GET]\n", 4, "has no host"},
	{allowList + "---\n" + allowList, 4, "a second document"},
	{allowList + "# caf\xe9\n", 4, "save the file as UTF-8"},
	{"new_key: 1\nversion: 2\n", 2, "upgrade Postern"},
	{"network:\n  host_ports: [65536]\n", 2, "from 1 to 65535"},
	{"network:\n  synthetic_range: 127.0.0.0/16\n", 2, "choose another range"},
	{"filesystem:\n  read: [~other/x]\n", 2, "give the full path"},
	{"- example.com\n", 1, `needs "key: value"`},
	{"presets: go, npm\n", 1, "an item of its own"},
	{"filesystem:\n  hide: [“.env”]\n", 2, "typographic quotes"},
	{"network:\n\u00a0\u00a0allow: []\n", 2, "no-break space"},
	{"// a note\n{\n  \"version\": 1\n}\n", 1, `a comment starts with "#"`},
	{"{\n\t\"network\": {\"allow\": [\n\t\t\"a.test\",\n\n\t\t\"a b\"]}}", 5, "a b"},
	{"{\"$schema\": \"a\\/b\\n\",\r\n\"netwrk\"\r\n: {}}", 2, `did you mean "network"?`},
	{"{\"presets\": [],\n\"presets\": []}", 2, "merge it into the one on line 1"},
	{"{\"filesystem\":\n{\"hide\": \"\\udce9\"}}", 2, "half of a surrogate pair"},
	{"{\"network\":\n[\n]}", 2, `needs "key: value"`},
}

func TestMistakesGetTheirLineAndFix(t *testing.T) {
	for _, m := range mistakes {
		_, err := Parse("p.yaml", []byte(m.text))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, fmt.Sprintf("p.yaml:%d: ", m.line)) || !strings.Contains(got, m.fix) {
			t.Errorf("%q: got %s\nwant line %d and %s", m.text, got, m.line, m.fix)
		}
	}
	_, err := Flags{Allow: []string{""}}.Policy()
	wantError(t, err, `--allow ""`)
}

func TestProxyPasswordIsNeverShown(t *testing.T) {
	for _, url := range []string{"http://me:hunter2@proxy.test:3128", "https://me:hunter2@proxy.test", "http://me:hunter2%zz@proxy.test"} {
		text := "network: {upstream_proxy: '" + url + "'}"
		p, _ := Parse("p", []byte(text))
		recorded, _, err := p.Recorded()
		if shown := meaning(t, text) + string(recorded); err != nil || strings.Contains(shown, "hunter2") {
			t.Errorf("%v: %s", err, shown)
		}
	}
}

func TestRunawayAliasesAreRefused(t *testing.T) {
	wide := "network:\n  allow:\n    - &r {host: a.test, paths: [" + strings.Repeat("/some/path, ", 5000) + "]}\n" +
		strings.Repeat("    - *r\n", 5000)
	deep := "presets:\n  - &a0 [x, x]\n"
	for i := range 60 {
		deep += fmt.Sprintf("  - &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		wide: "aliases make this policy too large", deep: "a single value belongs here",
		"network: &n {allow: [*n]}": "unknown key", strings.Repeat("[", 100_000): "not valid YAML",
	} {
		_, err := Parse("p", []byte(text))
		wantError(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(read(f, "testdata/policy-v1.yaml")))
	for _, text := range typedForms(f) {
		f.Add([]byte(text))
	}
	for _, m := range mistakes {
		f.Add([]byte(m.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := Parse("p", data)
		if err != nil {
			if mistake, ok := errors.AsType[*FileError](err); !ok || mistake.Line < 1 {
				t.Fatalf("an error without a line: %v", err)
			}
			return
		}
		_, err = p.Ruleset(false)
		must(t, err)
		if once, twice := meaning(t, string(data)), meaning(t, string(data), string(data)); once != twice {
			t.Fatalf("merged with itself,\n%s\nbecame\n%s", once, twice)
		}
	})
}
