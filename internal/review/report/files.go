package report

import (
	"strings"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/workspace"
)

const (
	fileRows     = 100
	warningLines = 20
)

// filesSection also returns a phrase for the report's first line, if it has one.
func filesSection(rec record.Record) (s section, headline line) {
	s.title = "Changed files"
	if rec.Disposable == "" {
		why := join(words("Not recorded: the run was not started with "), quoted("--disposable"), words("."))
		s.paragraphs = []line{why}
		return s, nil
	}
	changes, err := workspace.Open(rec)
	if err == nil {
		defer changes.Close()
		headline, err = s.listFiles(changes)
	}
	if err != nil {
		s.paragraphs = []line{warnAbout("Not available:", err.Error())} // its cure is not for a report's reader
	}
	return s, headline
}

// listFiles puts those that run later first, so that a long list never cuts them off.
func (s *section) listFiles(changes *workspace.Changes) (headline line, err error) {
	var flagged, others table
	var rows, flaggedRows uint64
	for file, err := range changes.Each() {
		if err != nil {
			return nil, err
		}
		rows++
		list := &others
		var later line
		if why := RunsLater(file); why != "" {
			flaggedRows++
			list = &flagged
			later = warning(why)
		}
		if len(list.rows) < fileRows {
			list.add(quoted(shorten(file.Path)), words("%s, %s", file.Kind(), file.Summary()), later)
		}
	}
	s.table = table{header: []string{"File", "Change", "Runs later"}, rows: append(flagged.rows, others.rows...)}
	if rows == 0 {
		s.paragraphs = []line{words("The patch is empty.")}
	} else if rows > fileRows {
		s.table.rows = s.table.rows[:fileRows]
		s.addBullet(notListed(rows-fileRows, "file", "postern diff --stat"))
	}
	s.listOmissions(changes.Summary)
	headline = words(" %s changed", notice.Count(changes.Files, "file"))
	if flaggedRows > 0 {
		headline = join(headline, words(", of which %d can run later", flaggedRows))
	}
	return join(headline, words(".")), nil
}

// listOmissions says where the patch falls short of what the task did.
func (s *section) listOmissions(summary workspace.Summary) {
	if ignored := summary.Ignored; ignored.Count > 0 {
		count := notice.Count(ignored.Count, "ignored file")
		s.addBullet(words("Not in the patch: %s, in ", count), quoted(strings.Join(ignored.Paths, ", ")), words("."))
	}
	warnings := summary.Warnings()
	for _, text := range warnings[:min(len(warnings), warningLines)] {
		s.addBullet(warnAbout("Warning:", text))
	}
	if len(warnings) > warningLines {
		s.addBullet(quoted("postern diff"), words(" prints more warnings."))
	}
}

// shorten drops the middle of a long path, since its end tells the most.
func shorten(path string) string {
	const kept = 100
	if len(path) <= 2*kept {
		return path
	}
	return path[:kept] + "..." + path[len(path)-kept:]
}
