package watch

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/ruleset"
)

var noon = time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)

func refused(host string, at time.Time) event.Event {
	return event.Event{Time: at, Verdict: event.Deny, Proto: event.DNS, Reason: event.NotAllowed, Host: host, Amounts: event.Amounts{Count: 1}}
}

func question(id uint64, at time.Time) ask.Question {
	host := fmt.Sprintf("q%d.test", id)
	return ask.Question{Question: record.Question{ID: id, Asked: at, Host: host, Port: 443, Rule: host}, Deadline: at.Add(time.Minute)}
}

func liveRun(dir string, t *tally, questions []ask.Question) snapshot {
	rec := record.Record{Dir: dir, State: record.Running, Run: record.Run{ID: dir, Workspace: "/" + dir, Started: noon}}
	return snapshot{Record: rec, answered: noon, questions: slices.Clone(questions), activity: t.report(rec.Run, noon)}
}

// The user looks at the list, and then moves and presses a key without another look, sooner than settle.
// Meanwhile the task adds rows and lets others end.
func TestAKeyLandsOnlyOnTheRowThatWasMeant(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var taken, dropped int
	for range 2000 {
		var b board
		var events tally
		var questions []ask.Question
		var made uint64
		now := noon
		meddle := func() {
			made++
			kind := random.IntN(3)
			switch {
			case kind == 0 && len(questions) > 0:
				i := random.IntN(len(questions))
				questions = slices.Delete(questions, i, i+1)
			case kind == 1:
				questions = append(questions, question(made, now))
			default:
				events.add(refused(fmt.Sprintf("r%d.test", made), now))
			}
			b.update(now, liveRun("a", &events, questions))
		}
		for len(b.rows) < 4 {
			meddle()
		}
		now = now.Add(time.Minute)
		steps := random.IntN(4)
		meant := b.rows[steps].grant()
		var done *action
		for _, pressed := range append(slices.Repeat([]key{keyDown}, steps+1), keyAllow) {
			now = now.Add(time.Duration(random.Int64N(int64(settle / 5))))
			for random.IntN(5) == 0 {
				meddle()
			}
			done = b.press(pressed, now)
		}
		if done == nil {
			dropped++
			continue
		}
		taken++
		if done.grant() != meant {
			t.Fatalf("the key allowed %s, and was meant for %s", done.grant(), meant)
		}
	}
	if taken < 200 || dropped < 200 {
		t.Errorf("%d keys were taken and %d dropped, which tests too little", taken, dropped)
	}
}

func TestAFloodOnlyDelaysAKeyAndASecondPressDoesNothing(t *testing.T) {
	var b board
	var events tally
	questions := []ask.Question{question(1, noon), question(2, noon)}
	now := noon
	b.update(now, liveRun("a", &events, questions))
	b.press(keyDown, now)
	for i := range 10_000 {
		now = now.Add(settle / 10_000)
		events.add(refused(fmt.Sprintf("r%d.test", i), now))
		if i%1000 == 999 {
			b.update(now, liveRun("a", &events, questions))
		}
	}
	if b.heldBack != maxRefusals {
		t.Errorf("%d refusals are kept", b.heldBack)
	}
	if done := b.press(keyAllow, now); done == nil || done.question.ID != 1 {
		t.Errorf("got %+v", done)
	}
	if done := b.press(keyAllow, now.Add(time.Minute)); done != nil {
		t.Errorf("the second press allowed %s", done.grant())
	}
}

func TestRefusalsHoldStillWhileTheUserChooses(t *testing.T) {
	var b board
	var events tally
	now := noon
	flood := func(questions ...ask.Question) {
		now = now.Add(settle)
		for i := range 2 * maxRefusals {
			events.add(refused(fmt.Sprintf("r%d-%d.test", now.Unix(), i), now))
		}
		b.update(now, liveRun("a", &events, questions))
	}
	flood()
	meant := b.rows[maxRefusals-1].grant()
	b.press(keyEnd, now)
	flood()
	flood(question(1, now))
	if b.rows[0].question == nil || b.heldBack != maxRefusals {
		t.Errorf("the first row is %+v, and %d are held back", b.rows[0], b.heldBack)
	}
	if done := b.press(keyAllow, now); done == nil || done.grant() != meant {
		t.Errorf("got %+v, want %s", done, meant)
	}

	b.press(keyDown, now)
	now = now.Add(choosing)
	flood()
	if b.heldBack != 0 || !b.rows[0].refusal.first.Equal(now) {
		t.Error("the list still stands after the user has left")
	}
}

func TestWhatAKeyWouldAllow(t *testing.T) {
	private := netip.MustParseAddr("10.0.0.5")
	for _, c := range []struct {
		event.Event
		want string
	}{
		{event.Event{Reason: event.NotAllowed, Host: "a.test"}, "a.test"},
		{event.Event{Reason: event.NotAllowed, Host: "*.test"}, ""},
		{event.Event{Reason: event.NotAllowed, Host: "a.test,b.test"}, ""},
		{event.Event{Reason: event.NotAllowed, Host: "a.test", DNSType: "TXT"}, ""},
		{event.Event{Reason: event.NotAllowed, Overflow: true}, ""},
		{event.Event{Reason: event.Port, Host: "a.test", Port: 22}, "a.test:22"},
		{event.Event{Reason: event.DirectIP, IP: private, Port: 443}, "10.0.0.5"},
		{event.Event{Reason: event.PrivateAddress, Host: "a.test", IP: private, Port: 443}, "10.0.0.5:443"},
		{event.Event{Reason: event.PrivateAddress, Host: "a.test", IP: netip.IPv6Loopback(), Port: 443}, ""},
		{event.Event{Reason: event.Localhost, Host: ruleset.HostName, Port: 5432}, "your localhost:5432"},
		{event.Event{Reason: event.DenyRule, Host: "a.test"}, ""},
		{event.Event{Reason: event.Method, Host: "a.test", Port: 443}, ""},
	} {
		r := refusal{latest: c.Event}
		granted := r.grant()
		if granted.String() != c.want {
			t.Errorf("%+v: got %q, want %q", c.Event, granted, c.want)
		}
		run := record.Run{Amendments: []record.Amendment{{Allow: granted.rule}}, OpenedPorts: []record.OpenedPort{{Host: granted.hostPort}}}
		if r.isCuredBy(addedRules(run, "")) != (c.want != "") || r.isCuredBy(addedRules(run, "tool")) {
			t.Errorf("%+v: the grant must cure it, and for the run alone", c.Event)
		}
	}
}

func TestEveryWindowIsFilledWithPlainTextAndShowsTheCursor(t *testing.T) {
	const hostile = "\x1b]2;x\a\u202e\r\n\x9b日本語e\u0301\xff"
	var b board
	for run := range 5 {
		var events tally
		for i := range 6 {
			e := refused(fmt.Sprintf("%s%d.test", strings.Repeat("a.", 20*i), run), noon)
			e.Process.Exe = strings.Repeat(hostile, i)
			e.Method = hostile
			e.Detail = hostile
			e.Tool = hostile
			events.add(e)
			events.add(event.Event{Verdict: event.Allow, Proto: event.TLS, Host: e.Host + hostile, Time: noon, Amounts: event.Amounts{BytesSent: 999_999}})
		}
		q := question(1, noon)
		q.Method = hostile
		s := liveRun(fmt.Sprint(hostile, run), &events, []ask.Question{q})
		s.Command = []string{hostile}
		s.budgets = []control.Budget{{Spent: uint64(run) << 20, Limit: 2 << 20}}
		b.update(noon, s)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		width, height := 1+random.IntN(140), 1+random.IntN(50)
		b.cursor.move(random.IntN(21)-10, noon)
		lines := b.render(width, height, noon)
		var screen strings.Builder
		for _, l := range lines {
			if l.width() > width {
				t.Fatalf("%dx%d: a line is %d wide: %v", width, height, l.width(), l)
			}
			for _, part := range l {
				screen.WriteString(part.text)
			}
		}
		isPlain := !strings.ContainsFunc(screen.String(), func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar })
		if len(lines) != height || !isPlain || strings.Contains(screen.String(), "▸") == b.isTooSmall {
			t.Fatalf("%dx%d: %d lines: %q", width, height, len(lines), screen.String())
		}
	}
}

func TestKeys(t *testing.T) {
	for input, want := range map[string][]key{
		"ja":                         {keyDown, keyAllow},
		"\x1b[A\x1bOB":               {keyUp, keyDown},
		"\x1b[|B":                    {keyDown},
		"\x1b|a":                     {keyEscape, keyAllow},
		"\x1ba\x1b[a\x1bOa\x1b[1;2d": nil,
		"\x1b[200~ja|s\x1b|[201~q":   {keyQuit},
		"\x1b[200~j|\x1b|[201~q":     {keyQuit},
		"A日":                         nil,
	} {
		var decoder keyDecoder
		var got []key
		for read := range strings.SplitSeq(input, "|") {
			got = append(got, decoder.decode([]byte(read))...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", input, got, want)
		}
	}
}

func TestBytesOfOpenConnectionsCountOnce(t *testing.T) {
	var events tally
	open := func(received uint64) {
		events.addOpen(map[string]event.Amounts{"a.test:443": {BytesReceived: received}}, noon)
	}
	closed := func(received uint64) event.Event {
		return event.Event{Time: noon, Verdict: event.Allow, Proto: event.TLS, Host: "a.test", Port: 443, Amounts: event.Amounts{BytesReceived: received}}
	}
	want := func(received uint64) {
		t.Helper()
		report := events.report(record.Run{}, noon)
		got := []uint64{report.totals.BytesReceived, report.busiest[0].BytesReceived, report.graph[graphBars-1].BytesReceived}
		if !slices.Equal(got, []uint64{received, received, received}) {
			t.Errorf("the total, the host and the graph have %v, want %d", got, received)
		}
	}
	open(100)
	open(130)
	want(130)
	open(30) // one of two has closed, and its event is on the way
	want(130)
	events.add(closed(105))
	open(30)
	want(135)
	events.add(event.Event{Verdict: event.Allow, Overflow: true, Amounts: event.Amounts{BytesReceived: 30}})
	want(135)
	events.add(closed(7))
	want(142)
}

func TestGoodNewsEndsOnlyWithANewRun(t *testing.T) {
	var b board
	for _, step := range []struct {
		run       string
		questions []ask.Question
		shown     message
		stays     bool
	}{
		{"a", nil, message{text: "allowed"}, false},
		{"a", nil, message{text: "allowed"}, true},
		{"a", []ask.Question{question(1, noon)}, message{text: "allowed"}, true},
		{"b", nil, problem("not saved"), true},
	} {
		b.message = step.shown
		b.update(noon, liveRun(step.run, new(tally), step.questions))
		if stays := b.message == step.shown; stays != step.stays {
			t.Errorf("after %+v the message is %+v", step, b.message)
		}
	}
}
