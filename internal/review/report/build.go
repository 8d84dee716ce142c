package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/safetext"
)

const maxListing = 8 << 10

// Build reads a record of any mode and state, in bounded memory. What it
// cannot read, the report says.
func Build(rec record.Record) Document {
	t := tallyEvents(rec)
	files, filesHeadline := filesSection(rec)
	leftovers, leftoversHeadline := leftoverSections(rec)
	problems := findProblems(rec)
	top := summarySection(rec, problems)
	top.paragraphs = []line{join(t.headline(rec), t.story.headline(), capsHeadline(rec), t.writesHeadline(), filesHeadline, leftoversHeadline)}
	if problems != nil {
		top.paragraphs = []line{warning("This record is not intact, so it cannot tell what was refused, sent or changed.")}
	}
	sections := slices.Concat([]section{top, t.storySection(rec)}, t.refusalSections(), t.questionSections(rec), t.writeSections(),
		[]section{files}, leftovers, gitSections(rec), t.toolSections(rec))
	sections = append(sections, t.trafficSection(), t.modelSection(), enforcementSection(rec), t.limitsSection(rec))
	return Document{title: "Postern report", sections: sections}
}

func (t *tally) headline(rec record.Record) line {
	headline := words("Nothing was refused.")
	if rec.State != record.Finished {
		headline = words("The unfinished record holds no refusal.")
	}
	if n := t.totals.Denied; n > 0 {
		headline = warning(notice.Count(n, "attempt") + " refused.")
	}
	if n := t.totals.Audited; n > 0 {
		headline = join(headline, words(" "), warning(notice.Count(n, "attempt")+" let through only by --audit."))
	}
	sent := workspace.Size(t.totals.BytesSent)
	received := workspace.Size(t.totals.BytesReceived)
	return join(headline, words(" %s sent and %s received.", sent, received))
}

func summarySection(rec record.Record, problems line) (s section) {
	fact := func(label string, value line) {
		if value != nil {
			s.table.add(words("%s", label), value)
		}
	}
	command := safetext.Command(rec.Command)
	fact("Command", quoted(command))
	if shown := quoted(command); shown != nil && shown[0].text != command {
		s.label = "The whole command"
		s.listing = safetext.Clip(command, maxListing)
	}
	fact("Container", quoted(rec.Container.Name))
	fact("Outcome", outcome(rec))
	fact("Error", quoted(rec.Error))
	for _, hit := range rec.Capped[:min(len(rec.Capped), warningLines)] {
		fact("Cap reached", join(quoted(hit.Detail), words(", %s into the run", hit.Time.Sub(rec.Started))))
	}
	if entered := uint64(len(rec.Execs)) + rec.MoreExecs; entered > 0 {
		fact("Entered", join(words("%s, with ", notice.Count(entered, "time")), quoted("postern exec")))
	}
	fact("Project", quoted(rec.Project))
	fact("Tier", tier(rec))
	fact("Resumes", quoted(rec.Resumes))
	fact("Run", join(quoted(rec.ID), words(", started %s UTC", rec.Started.UTC().Format(time.DateTime))))
	fact("Record", integrity(rec, problems))
	return s
}

func capsHeadline(rec record.Record) line {
	if len(rec.Capped) == 0 {
		return nil
	}
	return join(words(" "), warning("The task ran into "+notice.Count(uint64(len(rec.Capped)), "cap")+"."))
}

func tier(rec record.Record) line {
	var policy struct {
		Tier string `json:"tier"`
	}
	_ = json.Unmarshal(rec.Policy, &policy) // a policy that names none has the box
	switch {
	case rec.Mode != record.ModeRun:
		return join(words("a container, under "), quoted("postern "+string(rec.Mode)))
	case policy.Tier == "vm":
		return words("vm: a guest with a kernel of its own")
	}
	return words("box: namespaces on the machine's kernel")
}

func outcome(rec record.Record) line {
	switch {
	case rec.State == record.Running:
		return warning("still running")
	case rec.State == record.Interrupted || rec.ExitStatus == nil:
		return warning("interrupted: Postern ended before it could finish the record")
	}
	text := fmt.Sprintf("exit status %d after %s", *rec.ExitStatus, rec.Finished.Sub(rec.Started))
	if !rec.Stopped.IsZero() {
		text += ", ended with postern stop"
	}
	if *rec.ExitStatus != 0 {
		return warning(text)
	}
	return words("%s", text)
}

// findProblems compares a record with its digests. An unfinished one has none,
// so one that has a digest was finished, whatever it says now.
func findProblems(rec record.Record) (problems line) {
	if rec.State != record.Finished && rec.Digest == "" {
		return nil
	}
	for _, check := range record.Verify(rec) {
		if check.Problem != "" {
			problems = join(problems, words(" "), quoted(check.File+": "+check.Problem))
		}
	}
	return problems
}

func integrity(rec record.Record, problems line) line {
	if problems != nil {
		return append(warning("NOT INTACT, so this report may be false:"), problems...)
	}
	if rec.State != record.Finished {
		return words("unfinished, so it has no digest")
	}
	return join(words("matches its digest, "), quoted(rec.Digest))
}

func enforcementSection(rec record.Record) section {
	s := section{title: "What was enforced", label: "The policy"}
	s.table.header = []string{"Layer", "State", "Observed"}
	for _, layer := range rec.Layers() {
		state := words("enforced")
		if !layer.Enforced {
			state = warning("OPEN")
		} else if layer.IsRemark() {
			state = nil
		}
		s.table.add(quoted(layer.Name), state, quotedUpTo(layer.Detail, maxListing))
	}
	if len(rec.Enforcement) == 0 {
		s.paragraphs = []line{words("No layer was recorded: the task had not started.")}
	}
	s.addBullet(words("The policy's digest is "), quoted(rec.PolicyHash), words("."))
	for _, addition := range rec.Additions() {
		s.addBullet(words("Added %s into the run: ", addition.Time.Sub(rec.Started)), quoted(addition.Text))
	}
	for _, path := range rec.Replaced {
		s.addBullet(warnAbout("Replaced while the task ran, and unguarded for a moment:", path))
	}
	for _, path := range rec.Unhidden {
		s.addBullet(warnAbout("Matches hide, but appeared while the task ran, and was not hidden:", path))
	}
	var policy bytes.Buffer
	if json.Indent(&policy, rec.Policy, "", "  ") == nil {
		s.listing = safetext.Clip(safetext.EscapeLines(policy.String()), maxListing)
	}
	return s
}

func (t *tally) limitsSection(rec record.Record) section {
	s := section{title: "What this record cannot tell"}
	if rec.State != record.Finished {
		s.addBullet(warning("What happened last: the run has not finished its record."))
	}
	if t.unreadable > 0 {
		s.addBullet(warning("What " + notice.Count(t.unreadable, "unreadable line") + " of the events held."))
	}
	if t.overflowed > 0 {
		s.addBullet(warning("Where " + notice.Count(t.overflowed, "attempt") + " went, and from which program: " +
			"they came past the record's size cap."))
	}
	if t.failure != nil {
		s.addBullet(warnAbout("The events could not be read:", t.failure.Error()))
	}
	s.addBullet(words("What was sent. No body, header value or query is kept, " +
		"and an allowed host can receive whatever the task can read."))
	s.addBullet(words("Which site was asked for behind a shared front end, where TLS was not opened."))
	s.bullets = append(s.bullets, t.story.limits()...)
	s.addBullet(words("Which other files the task read, or tried to. Only attempts on hidden paths, " +
		"and on well-known credential files that the box lacks, can be recorded."))
	s.addBullet(words("Who really made an attempt. A task chooses the names and the arguments of its programs."))
	if rec.Disposable == "" {
		s.addBullet(words("What the task changed in the workspace and in its grants."))
	} else {
		s.addBullet(words("Whether the patch is safe. Files are flagged by name and mode, " +
			"and any changed code runs when you build or test it."))
	}
	s.addBullet(words("Who made the record. Its digest is no signature: compare it with the one that the run printed."))
	return s
}
