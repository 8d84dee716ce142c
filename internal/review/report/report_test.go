package report

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
)

func recordOf(tb testing.TB, run record.Run, emit func(func(event.Event))) record.Record {
	return recordWith(tb, run, func(w *record.Writer) { emit(w.Emit) })
}

func recordWith(tb testing.TB, run record.Run, write func(*record.Writer)) record.Record {
	dir := tb.TempDir()
	run.Started = record.Now()
	w, err := record.Create(dir, run)
	if err != nil {
		tb.Fatal(err)
	}
	write(w)
	if _, err := w.Finish(0, nil); err != nil {
		tb.Fatal(err)
	}
	rec, err := record.Open(dir)
	if err != nil {
		tb.Fatal(err)
	}
	return rec
}

func refused(host, exe string) event.Event {
	return event.Event{
		Verdict: event.Deny, Proto: event.DNS, Host: host, Reason: event.NotAllowed,
		Process: event.Process{PID: 2, Exe: exe}, Amounts: event.Amounts{Count: 1},
	}
}

func TestAFloodHidesNoOtherProgram(t *testing.T) {
	rec := recordOf(t, record.Run{Mode: record.ModeAttach}, func(emit func(event.Event)) {
		for i := range 5000 {
			emit(refused(fmt.Sprint(i, strings.Repeat("x", 240)), "/bin/noise"))
		}
		emit(refused("collect.example", "/bin/quiet"))
		for range 2 {
			emit(event.Event{Verdict: event.Allow, Proto: event.HTTP, Host: "api.example", Port: 443, Model: "large",
				Amounts: event.Amounts{Count: 1, BytesSent: 1024, Tokens: event.Tokens{Input: 10, Output: 2, CacheRead: 3}}})
		}
	})
	var out strings.Builder
	if err := Build(rec).WriteMarkdown(&out); err != nil {
		t.Fatal(err)
	}
	wanted := []string{
		"5001 attempts refused", "collect.example", "4970 more attempts",
		"| `api.example:443` | 2 | 2 KiB |", "| `large` | `api.example` | 2 | 20 | 4 | 6 | 0 |",
	}
	for _, want := range wanted {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestEveryFieldStaysText(t *testing.T) {
	const hostile = "<b>\x1b\n"
	run := record.Run{ID: hostile, Command: []string{hostile}, PolicyHash: hostile, Policy: []byte(`"<b>"`), Replaced: []string{hostile},
		Git: []string{hostile}, Leftovers: record.Leftovers{
			Kept: []record.Kept{{Path: hostile}}, Changed: []record.Changed{{Path: hostile, How: hostile}}, Dropped: []string{hostile},
		},
		Container: record.Container{Name: hostile}, Amendments: []record.Amendment{{Allow: hostile}},
		Enforcement: []record.Layer{{Name: hostile, Detail: hostile}}}
	run.Mode = hostile
	run.Project = hostile
	run.Resumes = hostile
	run.OutsideTools = []string{hostile}
	run.Capped = []record.CapHit{{Cap: hostile, Detail: hostile}}
	process := event.Process{Exe: hostile, Program: 1}
	question := record.Question{Tool: hostile, Host: hostile, Rule: hostile, Method: hostile, Path: hostile, Process: process}
	run.Questions = []record.AnsweredQuestion{{Question: question, Answer: hostile}, {Question: question, Answer: record.AnswerRun}}
	document := Build(recordWith(t, run, func(w *record.Writer) {
		emit := w.Emit
		w.Note(record.Activity{Kind: record.ExecActivity, ID: 1, Tool: hostile, Args: []string{hostile}, Dir: hostile})
		w.Note(record.Activity{Kind: record.FileActivity, Tool: hostile, Process: process, Path: hostile, Target: hostile})
		e := refused(hostile, hostile)
		e.Process = process
		e.Proto = hostile
		e.Reason = hostile
		for _, field := range []*string{&e.Rule, &e.Method, &e.Path, &e.Model, &e.Detail, &e.Tool, &e.Credential} {
			*field = hostile
		}
		emit(e)
		for _, e.Verdict = range []event.Verdict{event.Audit, event.Allow, event.Error} {
			emit(e)
		}
	}))
	var page, markdown strings.Builder
	if document.WriteHTML(&page) != nil || strings.Contains(page.String(), "<b>") || strings.Contains(page.String(), "\x1b") {
		t.Error(&page)
	}
	_ = document.WriteMarkdown(&markdown)
	for i, part := range strings.Split(markdown.String(), "`") {
		if i%2 == 0 && strings.Contains(part, "<b>") || strings.Contains(part, "\x1b") {
			t.Errorf("%q is not text", part)
		}
	}
}

func TestRunsLater(t *testing.T) {
	for path, want := range map[string]string{
		".github/workflows/a.yml": "CI", "a/Makefile": "build script", "web/package.json": "package manifest",
		"postern.yaml": "Postern policy", ".husky/pre-commit": "git hook or setting", "build/main.go": "", "README.md": "",
	} {
		if got := RunsLater(patch.File{Path: path, After: patch.Regular}); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func markdownOf(t *testing.T, rec record.Record) string {
	var out strings.Builder
	if err := Build(rec).WriteMarkdown(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestHeadlineDoesNotBelieveAnEditedRecord(t *testing.T) {
	rec := recordOf(t, record.Run{}, func(emit func(event.Event)) { emit(refused("bad.example", "/bin/curl")) })
	if err := os.Truncate(filepath.Join(rec.Dir, record.EventsFile), 0); err != nil {
		t.Fatal(err)
	}
	// The second state is what removing "finished" from run.json gives.
	for _, rec.State = range []record.State{record.Finished, record.Interrupted} {
		text := markdownOf(t, rec)
		if !strings.Contains(text, "This record is not intact") || strings.Contains(text, "Nothing was refused") {
			t.Errorf("for a %s run, the report is\n%s", rec.State, text)
		}
	}
}

func TestGitNoticesAndLeftoversAreShown(t *testing.T) {
	run := record.Run{
		Git:       []string{"the task changed a hook"},
		Leftovers: record.Leftovers{Kept: []record.Kept{{Path: "~/x", Files: 2, Bytes: 2048}}, MoreChanged: 7},
	}
	text := markdownOf(t, recordOf(t, run, func(func(event.Event)) {}))
	for _, want := range []string{"the task changed a hook", "| `~/x` | kept: 2 files, 2 KiB |", "7 more paths", "no longer in the record"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}
