package workspace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
)

// maxListed bounds each list of a Summary.
const maxListed = 100

// Summary is the content of changes.json: what the patch alone does not tell.
// The paths in its lists are escaped for display.
type Summary struct {
	V      int       `json:"v"`
	Prefix wire.Text `json:"prefix,omitempty"`
	Files  uint64    `json:"files"`
	// Ignored are files that the task wrote or removed and that git ignores. Its
	// Paths are the top folders that hold them.
	Ignored List `json:"ignored,omitzero"`
	// LeftOut are changes that no patch can carry, each with the reason.
	LeftOut List `json:"left_out,omitzero"`
	// Unsure are files that changed in the checkout before their former
	// content was kept. Their part of the patch may undo that edit.
	Unsure List `json:"unsure,omitzero"`
	// Permissions are files and folders whose permissions the task changed beyond the executable bit, each with its new mode.
	Permissions List `json:"permissions,omitzero"`
	// EmptyFolders are folders with nothing in them, which the task made or removed.
	EmptyFolders List `json:"empty_folders,omitzero"`
	// Commits says that the task made commits, in any repository. The patch has their files, but not their history.
	Commits bool `json:"commits,omitempty"`
}

// List counts files, and names the first few.
type List struct {
	Count uint64   `json:"count"`
	Paths []string `json:"paths"`
}

func (l *List) add(path string) {
	path = safetext.Escape(path)
	l.Count++
	if len(l.Paths) < maxListed && !slices.Contains(l.Paths, path) {
		l.Paths = append(l.Paths, path)
	}
}

// names reports whether the list names a file, with a reason or without.
func (l List) names(name string) bool {
	name = safetext.Escape(name)
	return slices.ContainsFunc(l.Paths, func(path string) bool { return path == name || strings.HasPrefix(path, name+": ") })
}

// isCut reports whether the list counts files that it had no room to name.
func (l List) isCut() bool { return l.Count > maxListed }

func (l List) mayHold(name string) bool { return l.isCut() || l.names(name) }

func (s *Summary) leaveOut(name, reason string) {
	s.LeftOut.add(safetext.Clip(name, 300) + ": " + reason)
}

// Warnings tells, a line each, where the patch falls short of what the task did.
func (s Summary) Warnings() (lines []string) {
	add := func(list List, format string) {
		for _, path := range list.Paths {
			lines = append(lines, fmt.Sprintf(format, path))
		}
		if more := list.Count - uint64(len(list.Paths)); more > 0 {
			lines = append(lines, "and the same for "+notice.Count(more, "more file"))
		}
	}
	add(s.LeftOut, "the patch leaves out %s")
	add(s.Unsure, "%s changed in the checkout too, before the task's change was set apart; "+
		"the patch may undo that edit")
	if s.Permissions.Count > 0 {
		lines = append(lines, "a patch carries only the executable bit, so it leaves out the new permissions of "+s.Permissions.brief())
	}
	if s.EmptyFolders.Count > 0 {
		lines = append(lines, "a patch carries no empty folder, so it leaves out "+s.EmptyFolders.brief())
	}
	return lines
}

// brief names the first few paths on one line.
func (l List) brief() string {
	const maxNamed = 5
	named := l.Paths[:min(len(l.Paths), maxNamed)]
	text := strings.Join(named, ", ")
	if more := l.Count - uint64(len(named)); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// Size returns "512 B", "1.5 KiB" and the like.
func Size(bytes uint64) string {
	value := float64(bytes)
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value /= 1024
			unit = larger
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + unit
}
