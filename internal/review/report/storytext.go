package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/safetext"
)

// These keep the story short enough for a pull request. Ordinary steps get only the rows that the others leave.
const (
	storyRows    = 100
	ordinaryRows = 50
)

func (s *story) headline() line {
	if s.suspectCount == 0 {
		return nil
	}
	return join(words(" "), warning(notice.Count(s.suspectCount, "attempt")+" on a credential file."))
}

func (t *tally) storySection(rec record.Record) section {
	s := section{title: "What ran"}
	for _, layer := range rec.Layers() {
		if !layer.IsIdleRecorder() {
			continue
		}
		subject := "Programs were not recorded: "
		if layer.Name == record.FilesLayer {
			subject = "Attempts on files were not recorded: "
		}
		s.paragraphs = append(s.paragraphs, join(words("%s", subject), quoted(strings.TrimPrefix(layer.Detail, record.NotRecorded))))
	}
	story := t.story
	if story.programCount+story.fileCount == 0 {
		s.paragraphs = append(s.paragraphs, words("The record holds no program, and no attempt on a hidden path or a credential file."))
		return s
	}
	teller := teller{tally: t, workspace: rec.Workspace, shown: story.choose()}
	teller.tell(story.root)
	s.outline = teller.items
	if len(teller.shown) < len(story.all) || teller.hasFolded || story.overflowed > 0 {
		s.addBullet(words("This is a selection from %s and %s on files. For all of them, see ",
			notice.Count(story.programCount, "program"), notice.Count(story.fileCount, "attempt")),
			quoted("postern log --activity"), words("."))
	}
	return s
}

// choose returns the steps to show. A step comes with all the programs that led to it.
func (s *story) choose() map[*step]bool {
	// The programs take turns, so that one's flood hides no other's attempt. Ordinary steps go from the top down.
	rank := func(candidate *step) int {
		if candidate.weight == ordinary {
			return candidate.depth
		}
		return candidate.turn
	}
	candidates := slices.Clone(s.all)
	slices.SortStableFunc(candidates, func(a, b *step) int {
		return cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(rank(a), rank(b)))
	})
	const maxOfOneProgram = 10
	shown := make(map[*step]bool)
	for _, candidate := range candidates {
		isOrdinary := candidate.weight == ordinary
		if len(shown) >= storyRows || isOrdinary && len(shown) >= ordinaryRows {
			break
		}
		if candidate.weight == unwanted && candidate.turn >= maxOfOneProgram {
			continue
		}
		for on := candidate; on != s.root; on = on.parent {
			shown[on] = true
		}
	}
	return shown
}

// teller words the chosen steps.
type teller struct {
	*tally
	workspace string
	shown     map[*step]bool
	items     []item
	hasFolded bool
}

func (t *teller) tell(parent *step) {
	var omitted uint64
	for rest := parent.program.steps; len(rest) > 0; {
		if idle := t.idleRun(rest); idle != nil {
			t.items = append(t.items, item{depth: parent.depth, text: t.describeIdle(idle)})
			t.hasFolded = true
			rest = rest[len(idle):]
			continue
		}
		child := rest[0]
		rest = rest[1:]
		if !t.shown[child] {
			omitted++
			continue
		}
		text := join(detail(t.since(child.first)), words(" "), t.describe(child))
		if child.count > 1 {
			text = join(text, words(" "), detail("("+notice.Count(child.count, "time")+")"))
		}
		t.items = append(t.items, item{depth: parent.depth, text: text})
		if child.program != nil {
			t.tell(child)
		}
	}
	if omitted > 0 && parent.program.hasShown(t.shown) {
		t.items = append(t.items, item{depth: parent.depth, text: detail("and more that is not shown")})
	} else if omitted > 0 && len(t.items) > 0 {
		last := &t.items[len(t.items)-1]
		last.text = join(last.text, words(" "), detail("(its steps are not shown)"))
	}
}

// idleRun returns the uneventful programs with which steps begin, if they are to be one row.
// That is so only where they would keep a reviewer from something unwanted.
func (t *teller) idleRun(steps []*step) []*step {
	const shortest = 3
	if !t.shown[steps[0]] || t.story.kept[suspect]+t.story.kept[unwanted] == 0 {
		return nil
	}
	length := slices.IndexFunc(steps, func(s *step) bool { return s.isEventful })
	if length < 0 {
		length = len(steps)
	}
	if length < shortest {
		return nil
	}
	return steps[:length]
}

func (t *teller) describeIdle(steps []*step) line {
	const maxNames = 8
	var names []string
	var count uint64
	for _, s := range steps {
		count += s.count
		name := s.program.name
		if len(names) <= maxNames && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	text := join(detail(t.since(steps[0].first)), words(" ran %s with no recorded attempt:", notice.Count(count, "program")))
	for _, name := range names[:min(len(names), maxNames)] {
		text = join(text, words(" "), quoted(name))
	}
	if len(names) > maxNames {
		text = join(text, words(" and others"))
	}
	return text
}

func (p *storyProgram) hasShown(shown map[*step]bool) bool {
	return slices.ContainsFunc(p.steps, func(s *step) bool { return shown[s] })
}

func (t *teller) describe(s *step) line {
	switch {
	case s.program != nil:
		return t.describeProgram(s.program, s.parent.program)
	case s.attempt.target != "":
		return t.describeFile(s)
	}
	return describeNetwork(s.attempt.network)
}

func (t *teller) describeProgram(p, parent *storyProgram) (text line) {
	switch {
	case p.commands != nil && p.commands[0] != "":
		text = join(words("ran "), quoted(p.shownCommand()))
	case p.exe != "":
		text = quoted(p.exe)
	default:
		text = words("an unknown program")
	}
	if p.dir != "" && p.dir != cmp.Or(parent.dir, t.workspace) {
		text = join(text, words(" in "), quoted(t.place(p.dir)))
	}
	if p.tool != parent.tool {
		text = join(text, inTool(p.tool))
	}
	for i := 1; i < len(p.commands); i++ {
		text = join(text, words(", which became "), quoted(p.commands[i]))
	}
	if p.isOrphan {
		text = join(text, words(" "), detail("(its parent had ended)"))
	}
	if p.isDeeper {
		text = join(text, words(" "), detail("(nested deeper than is shown)"))
	}
	return text
}

// shownCommand keeps to one line a shell that only leads to the program below it, as an agent's does.
func (p *storyProgram) shownCommand() string {
	const oneLine = 100
	isShell := slices.Contains([]string{"sh", "bash", "dash", "zsh"}, p.name)
	if isShell && len(p.steps) == 1 && p.steps[0].program != nil && p.steps[0].isEventful {
		return safetext.Clip(p.commands[0], oneLine)
	}
	return p.commands[0]
}

func (t *teller) describeFile(s *step) line {
	what := "the hidden path"
	switch s.attempt.target {
	case record.CredentialFile:
		what = "the credential file"
	case record.CredentialFolder:
		what = "the folder of credentials"
	}
	file := quoted(t.place(s.attempt.path))
	if s.weight == ordinary {
		return join(words("looked for "), file, words(" "), detail("(as this program usually does)"))
	}
	return join(warning("looked for "+what), words(" "), file)
}

func describeNetwork(e event.Event) line {
	article := " "
	if e.Proto == event.DNS && e.Host != "" {
		article = " a "
	}
	switch e.Verdict {
	case event.Deny:
		return join(warning("was refused"), words("%s", article), attempt(e), words(": "), cause(e))
	case event.Audit:
		return join(words("tried%s", article), attempt(e), words(". "), cause(e))
	case event.Error:
		return join(words("was allowed, but failed to reach "), quoted(e.Host))
	}
	text := join(words("reached "), quoted(e.Host))
	if e.Model != "" {
		text = join(text, words(" for the model "), quoted(e.Model))
	}
	if strings.HasPrefix(e.Credential, record.LoginPrefix) {
		text = join(text, words(" with your registry login"))
	} else if e.Credential != "" {
		text = join(text, words(" with "), quoted(e.Credential))
	}
	return text
}

// place shortens a path in the workspace.
func (t *teller) place(whole string) string {
	if t.workspace == "" {
		return shorten(whole)
	}
	return shorten(strings.TrimPrefix(whole, t.workspace+"/"))
}

// limits returns what the story cannot tell because lines are lacking.
func (s *story) limits() (bullets []line) {
	if s.unreadable > 0 {
		bullets = append(bullets, warning("What "+notice.Count(s.unreadable, "unreadable line")+" of the activity held."))
	}
	if s.overflowed > 0 {
		bullets = append(bullets, warning("The names in "+notice.Count(s.overflowed, "step")+" of what ran: they came past the record's size cap."))
	}
	if s.failure != nil {
		bullets = append(bullets, warnAbout("The activity could not be read:", s.failure.Error()))
	}
	return bullets
}
