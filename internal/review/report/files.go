package report

import (
	"slices"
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
		s.paragraphs = []line{slices.Concat(words("Not recorded: the run was not started with "), quoted("--disposable"), words("."))}
		return s, nil
	}
	changes, err := workspace.Open(rec)
	if err == nil {
		defer changes.Close()
		headline, err = s.listFiles(changes)
	}
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		s.paragraphs = []line{slices.Concat(warning("Not available:"), words(" "), quoted(cause))}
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
		list, later := &others, line(nil)
		if why := RunsLater(file); why != "" {
			list, later, flaggedRows = &flagged, warning(why), flaggedRows+1
		}
		if rows++; len(list.rows) < fileRows {
			list.add(quoted(shorten(file.Path)), words("%s, %s", file.Kind(), file.Summary()), later)
		}
	}
	s.table = table{header: []string{"File", "Change", "Runs later"}, rows: append(flagged.rows, others.rows...)}
	if rows == 0 {
		s.paragraphs = []line{words("The patch is empty.")}
	} else if rows > fileRows {
		s.table.rows = s.table.rows[:fileRows]
		s.bullets = append(s.bullets, slices.Concat(warning("Not listed: "+notice.Count(rows-fileRows, "more file")+"."), words(" See "), quoted("postern diff --stat"), words(".")))
	}
	if ignored := changes.Ignored; ignored.Count > 0 {
		s.bullets = append(s.bullets, slices.Concat(words("Not in the patch: %s, in ", notice.Count(ignored.Count, "ignored file")), quoted(strings.Join(ignored.Paths, ", ")), words(".")))
	}
	warnings := changes.Warnings()
	for _, text := range warnings[:min(len(warnings), warningLines)] {
		s.bullets = append(s.bullets, slices.Concat(warning("Warning:"), words(" "), quoted(text)))
	}
	if len(warnings) > warningLines {
		s.bullets = append(s.bullets, slices.Concat(quoted("postern diff"), words(" prints more warnings.")))
	}
	headline = words(" %s changed", notice.Count(changes.Files, "file"))
	if flaggedRows > 0 {
		headline = append(headline, words(", of which %d can run later", flaggedRows)...)
	}
	return append(headline, words(".")...), nil
}

// shorten drops the middle of a long path, since its end tells the most.
func shorten(path string) string {
	const kept = 100
	if len(path) <= 2*kept {
		return path
	}
	return path[:kept] + "..." + path[len(path)-kept:]
}
