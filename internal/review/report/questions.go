package report

import (
	"slices"

	"github.com/postern/postern/internal/record"
)

// questionRows is large, since each yes widened the policy.
const questionRows = 100

func (t *tally) questionSections(rec record.Record) []section {
	if len(rec.Questions) == 0 {
		return nil
	}
	s := section{title: "Questions"}
	s.table.header = []string{"Asked at", "Program", "Wanted", "Answer"}
	questions := slices.Clone(rec.Questions)
	slices.SortStableFunc(questions, func(a, b record.AnsweredQuestion) int { return a.Asked.Compare(b.Asked) })
	for _, q := range questions[:min(len(questions), questionRows)] {
		program := quoted(q.Process.Exe)
		if program == nil {
			program = words("unknown")
		}
		wanted := q.Destination()
		if q.Method != "" {
			wanted = q.Method + " " + wanted + q.Path
		}
		answer := words("%s", q.Answer.Words())
		if q.Answer.Allows() {
			answer = join(warning(q.Answer.Words()), words(", by the rule "), quoted(q.Rule))
		}
		s.table.add(words("%s", t.since(q.Asked)), join(program, inTool(q.Tool)), quoted(wanted), answer)
	}
	if len(questions) > questionRows {
		s.addBullet(notListed(uint64(len(questions)-questionRows), "question", "postern status --json"))
	}
	return []section{s}
}
