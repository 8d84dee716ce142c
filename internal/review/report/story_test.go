package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

func started(id, parent uint64, args ...string) record.Activity {
	return record.Activity{Kind: record.ExecActivity, ID: id, Parent: parent, Args: args, Process: event.Process{PID: int(id), Exe: "/bin/" + args[0]}}
}

func lookedFor(parent uint64, path string) record.Activity {
	return record.Activity{Kind: record.FileActivity, Parent: parent, Path: path, Target: record.CredentialFile}
}

func wantAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestAFloodHidesNoOtherProgramsAttempt(t *testing.T) {
	const flood = 3000
	text := markdownOf(t, recordWith(t, record.Run{}, func(w *record.Writer) {
		w.Note(started(1, 0, "agent"))
		w.Note(started(2, 1, "noise"))
		for i := range uint64(flood) {
			w.Note(lookedFor(2, fmt.Sprint("~/.ssh/id_", i)))
			w.Note(started(3+i, 2+i, "deeper"))
		}
		w.Note(started(flood+3, flood+2, "quiet"))
		w.Note(lookedFor(flood+3, "~/.netrc"))
	}))
	wantAll(t, text, "3001 attempts on a credential file", "ran `quiet` (nested deeper", "`~/.netrc`", "3003 programs")
	if rows := strings.Count(text, "* "); rows > 3*storyRows {
		t.Errorf("%d rows", rows)
	}
}

func TestAProcessThatGoesOnAsAnotherProgramIsOneRow(t *testing.T) {
	text := markdownOf(t, recordWith(t, record.Run{}, func(w *record.Writer) {
		for i, command := range []string{"npm ci", "node /usr/bin/npm ci", "other"} {
			a := started(uint64(i+1), uint64(i), strings.Fields(command)...)
			a.Process.PID = 7
			w.Note(a)
		}
		w.Note(lookedFor(3, "~/.netrc"))
	}))
	wantAll(t, text, "ran `npm ci`, which became `other`\n  * ")
}

func TestIdleProgramsAreFoldedOnlyBesideSomethingUnwanted(t *testing.T) {
	startUp := func(w *record.Writer) {
		w.Note(started(1, 0, "agent"))
		for i, name := range []string{"git", "id", "git", "sh"} {
			w.Note(started(uint64(i+2), 1, name))
		}
	}
	wantAll(t, markdownOf(t, recordWith(t, record.Run{}, startUp)), "ran `id`")
	wantAll(t, markdownOf(t, recordWith(t, record.Run{}, func(w *record.Writer) {
		startUp(w)
		w.Note(started(6, 5, "cat"))
		w.Note(lookedFor(6, "~/.netrc"))
	})), "ran 3 programs with no recorded attempt: `git` `id`\n", "ran `sh`", "ran `cat`", "postern log --activity")
}

func TestAShellThatOnlyLeadsOnIsCutShort(t *testing.T) {
	text := markdownOf(t, recordWith(t, record.Run{}, func(w *record.Writer) {
		w.Note(started(1, 0, "bash", "-c", strings.Repeat("a", 150)+"leads"))
		w.Note(started(2, 1, "bash", "-c", strings.Repeat("b", 150)+"acts"))
		w.Note(lookedFor(2, "~/.netrc"))
	}))
	wantAll(t, text, "aaa...`", "bbbacts`")
}

func TestARegistryLoginIsNamedPlainly(t *testing.T) {
	text := describeNetwork(event.Event{Verdict: event.Allow, Host: "a.test:443", Credential: record.LoginPrefix + "A_TEST_1B0A5BC2"})
	wantAll(t, fmt.Sprint(text), "with your registry login")
}

func TestTheCourseOfARunIsShown(t *testing.T) {
	question := record.Question{Host: "a.test", Port: 443, Rule: "a.test", Tool: "install", Process: event.Process{Exe: "/bin/curl"}}
	run := record.Run{
		Mode: record.ModeRun, Policy: []byte(`{"tier":"vm"}`), Project: "/shop", Resumes: "earlier", OutsideTools: []string{"npm ran outside"},
		Questions: []record.AnsweredQuestion{{Question: question, Answer: record.AnswerAlways}},
		Course: record.Course{
			Capped: []record.CapHit{{Cap: record.CapMemory, Detail: "the kernel killed 1 process"}},
			Execs:  make([]record.Exec, 1), MoreExecs: 2, Stopped: record.Now(),
		},
	}
	wantAll(t, markdownOf(t, recordWith(t, run, func(*record.Writer) {})),
		"| Project | `/shop` |", "| Resumes | `earlier` |", "| Tier | vm", "ran into 1 cap", "`the kernel killed 1 process`", "`npm ran outside`",
		"| `/bin/curl` in the tool `install` | `a.test:443` | **allowed for this project**", "| Entered | 3 times", "ended with postern stop")
}

func TestOutlineNestsInHTML(t *testing.T) {
	var out strings.Builder
	var items []item
	for _, depth := range []int{0, 1, 2, 2, 0, 1} {
		items = append(items, item{depth: depth})
	}
	writeOutline(&out, items)
	got := strings.NewReplacer(`<ul class="story">`, "(", "</ul>", ")", "<li>\n", "x").Replace(out.String())
	if got != "(x(x(xx))x(x))" {
		t.Error(got)
	}
}
