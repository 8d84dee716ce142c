package monitor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

const sampleState = `{"v":1,"series":[{"family":"runs","labels":["","",""],"value":7,"first":"2026-01-02T03:04:05Z"}],` +
	`"connect":{"buckets":[],"count":0,"sum_us":0},"values":{},"cursors":{"a@1":{"offset":9}}}`

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func denial(host string) string {
	return `{"v":1,"time":"2026-01-02T03:04:05Z","verdict":"deny","proto":"dns","reason":"port","host":"` + host + `","count":1}` + "\n"
}

func writeRun(tb testing.TB, root, id string, version int, events string) {
	dir := filepath.Join(root, id)
	must(tb, os.MkdirAll(dir, 0o700))
	must(tb, os.WriteFile(filepath.Join(dir, record.EventsFile), []byte(events), 0o600))
	run := fmt.Appendf(nil, `{"v":%d,"id":%q,"finished":"2026-01-02T03:04:05Z"}`, version, id)
	must(tb, os.WriteFile(filepath.Join(dir, record.RunFile), run, 0o600))
}

func open(tb testing.TB, state string, warnings *[]error, folders ...string) *Monitor {
	m, err := Open(Config{Folders: folders, StateFile: filepath.Join(state, "s"), Warn: func(err error) { *warnings = append(*warnings, err) }})
	must(tb, err)
	tb.Cleanup(func() { m.lock.Close() })
	return m
}

func scrape(t *testing.T, m *Monitor, wanted ...string) string {
	t.Helper()
	reply := httptest.NewRecorder()
	m.handler().ServeHTTP(reply, httptest.NewRequest("GET", "/metrics", nil))
	if reply.Code == http.StatusOK {
		parser := expfmt.NewTextParser(model.LegacyValidation)
		_, err := parser.TextToMetricFamilies(strings.NewReader(reply.Body.String()))
		must(t, err)
	}
	for _, want := range wanted {
		if !strings.Contains(reply.Body.String(), want+"\n") {
			t.Errorf("no %s in\n%s", want, reply.Body)
		}
	}
	return reply.Body.String()
}

func TestDamageIsNamedOnceAndCountsSurviveACrash(t *testing.T) {
	a, b, state, line := t.TempDir(), t.TempDir(), t.TempDir(), denial("x")
	writeRun(t, a, "torn", 1, line+line[:20])
	writeRun(t, a, "corrupt", 1, "junk\njunk\n"+line)
	writeRun(t, b, "newer", 2, line)
	var warnings []error
	m := open(t, state, &warnings, a, b, filepath.Join(a, "torn"))
	scrape(t, m, `queries_total{verdict="deny"} 2`, "runs_total 2")
	writeRun(t, a, "torn", 1, line+line)
	after := []string{`queries_total{verdict="deny"} 3`, "runs_total 2", `total{cause="corrupt"} 1`, `total{cause="newer"} 1`}
	scrape(t, m, after...)
	must(t, m.lock.Close())
	must(t, os.RemoveAll(filepath.Join(a, "corrupt")))
	scrape(t, open(t, state, &warnings, a, b), after...)
	if len(warnings) != 2 {
		t.Errorf("warnings: %v", warnings)
	}
}

func TestHostsAreBoundedAndOldOnesMakeRoom(t *testing.T) {
	root := t.TempDir()
	for run := range 6 {
		var events string
		for i := range 50 {
			events += denial(fmt.Sprint("h", run, "-", i))
		}
		writeRun(t, root, fmt.Sprint(run), 1, events)
	}
	m := open(t, t.TempDir(), new([]error), root)
	for _, want := range []string{`host="h3-0",proto="dns",reason="port"} 1`, `host="new",proto="dns",reason="port"} 1`} {
		text := scrape(t, m, want, `total{host="other",proto="dns",reason="port"} 200`)
		if got := strings.Count(text, "postern_denials_total{"); got != maxValues+1 {
			t.Errorf("%d series", got)
		}
		m.clock = func() time.Time { return time.Now().Add(2 * retireAfter) }
		writeRun(t, root, "late", 1, denial("new"))
	}
}

func TestStateOfVersion1(t *testing.T) {
	s, err := decodeState([]byte(sampleState))
	must(t, err)
	if s.counters[seriesKey{family: runs}].value != 7 || s.Cursors["a@1"].Offset != 9 {
		t.Errorf("read %+v", s)
	}
	for _, bad := range []string{"", "{}", `{"v":2}`, `{"v":1,"cursors":{"a":null}}`} {
		if _, err := decodeState([]byte(bad)); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

// settledMonitor has read that many runs, all long finished.
func settledMonitor(tb testing.TB, count int) *Monitor {
	root := tb.TempDir()
	for i := range count {
		writeRun(tb, root, fmt.Sprint(i), 1, denial("x"))
	}
	m, later := open(tb, tb.TempDir(), new([]error), root), time.Now().Add(time.Hour)
	m.clock = func() time.Time { return later }
	m.poll()
	return m
}

func TestPollsOpenNoOldRun(t *testing.T) {
	m := settledMonitor(t, 50)
	m.poll()
	if m.opened != 50 || len(m.sources[0].unsettled) != 0 {
		t.Errorf("opened %d records, and still watches %d", m.opened, len(m.sources[0].unsettled))
	}
}

func BenchmarkPoll(b *testing.B) {
	m := settledMonitor(b, 10_000)
	for name, prepare := range map[string]func(){
		"idle":  func() {},
		"sweep": func() { m.sources[0].swept = time.Time{} },
		"first": func() { m.state, m.sources[0] = newState(), &source{path: m.sources[0].path} },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				prepare()
				m.poll()
			}
		})
	}
}

func FuzzAnyTextMakesValidMetrics(f *testing.F) {
	for _, seed := range []string{"", "other", "a\"\n\x1b[2J", "\xff", strings.Repeat("é", 300)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m := open(t, t.TempDir(), new([]error))
		m.state.count(new(cursor), event.Event{
			Verdict: event.Deny, Proto: event.Proto(text), Reason: event.Model, Host: text, Model: text,
			Process: event.Process{Exe: text}, Amounts: event.Amounts{Count: 1},
		})
		if page := scrape(t, m, "postern_runs_active 0"); strings.Count(page, "postern_denials_total{") != 1 || strings.Contains(page, "\x1b") {
			t.Errorf("%q gave\n%s", text, page)
		}
	})
}

func TestActivityIsCountedOnceAndToolsAreBounded(t *testing.T) {
	root, state := t.TempDir(), t.TempDir()
	var events strings.Builder
	for i := range 2 * maxValuesPerRun {
		fmt.Fprintf(&events, `{"v":1,"verdict":"deny","proto":"dns","tool":"t%d","count":1}`+"\n", i)
	}
	writeRun(t, root, "run", 1, events.String())
	const attempts = `{"v":1,"kind":"file","target":"credential","process":{"exe":"/bin/cat"},"count":2}
{"v":1,"kind":"file","target":"credential","expected":true,"process":{"exe":"/bin/ssh"},"count":5}
`
	path := filepath.Join(root, "run", record.ActivityFile)
	must(t, os.WriteFile(path, []byte(attempts), 0o600))
	var warnings []error
	m := open(t, state, &warnings, root)
	text := scrape(t, m, `tool_attempts_total{tool="other",verdict="deny"} 25`, `attempts_total{program="/bin/cat",tool="(task)"} 2`,
		`file_attempts_total{expected="true",target="credential"} 5`)
	if strings.Contains(text, "/bin/ssh") {
		t.Error("an expected attempt is counted by its program")
	}
	must(t, m.Close())
	must(t, os.WriteFile(path, []byte(attempts+attempts), 0o600))
	scrape(t, open(t, state, &warnings, root), `file_attempts_total{expected="false",target="credential"} 4`)
}
