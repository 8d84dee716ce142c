package workspace

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/git/objects"
	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// IsPending reports whether a record holds changes that were neither applied nor discarded, or may yet.
func IsPending(recordDir string) bool {
	if !isDisposable(recordDir) || record.ReadDecision(recordDir) != record.Undecided {
		return false
	}
	s, err := readJSON[Summary](filepath.Join(recordDir, record.ChangesFile))
	if err != nil || s.V != version {
		return true
	}
	return s.Files+s.Ignored.Count+s.LeftOut.Count > 0 || hasCommits(recordDir, s)
}

// isDisposable tells without opening the record. One that was copied may have a patch and no scratch folder.
func isDisposable(recordDir string) bool {
	return hostpath.Exists(string(scratchOf(recordDir))) || hostpath.Exists(filepath.Join(recordDir, record.ChangesFile))
}

// hasCommits looks for them itself in a record of an earlier Postern, which noted neither commits nor folders.
func hasCommits(recordDir string, summary Summary) bool {
	s := scratchOf(recordDir)
	st, err := s.state()
	if err != nil {
		return hostpath.Exists(string(s)) // what cannot be read may hold some
	}
	if hostpath.Exists(s.path(foldersFile)) {
		return summary.Commits
	}
	return s.holdsCommits(st)
}

// Remainder names what applying has left in a record, as its only copy. It is "" if there is no such thing.
func Remainder(rec record.Record) (string, error) {
	if !hostpath.Exists(string(scratchOf(rec.Dir))) || record.ReadDecision(rec.Dir) != record.Applied {
		return "", nil
	}
	s, summaryErr := readJSON[Summary](filepath.Join(rec.Dir, record.ChangesFile))
	applications, err := record.ReadApplications(rec.Dir)
	switch {
	case summaryErr != nil || err != nil:
		return "", errors.Join(summaryErr, err)
	case s.LeftOut.Count > 0 || slices.ContainsFunc(applications, func(a record.Application) bool { return a.LeftOut }):
		return "what the patch leaves out", nil
	case s.Ignored.Count > 0 && !includeIgnored(applications):
		return notice.Count(s.Ignored.Count, "ignored file"), nil
	case hasCommits(rec.Dir, s):
		return "the task's commits", nil
	}
	count, err := countUnsaved(rec, patch.Format{Prefix: string(s.Prefix)})
	if count == 0 {
		return "", err
	}
	return notice.Count(uint64(count), "removed file") + " that git does not have", err
}

func includeIgnored(applications []record.Application) bool {
	return slices.ContainsFunc(applications, func(a record.Application) bool { return a.Ignored })
}

// countUnsaved counts the contents that the applied patches removed, and that neither went to another name nor are in git.
func countUnsaved(rec record.Record, format patch.Format) (int, error) {
	text, err := os.Open(filepath.Join(rec.Dir, record.PatchFile))
	if err != nil {
		return 0, err
	}
	defer text.Close()
	patches := []*os.File{text}
	if ignored, err := os.Open(scratchOf(rec.Dir).path(ignoredPatchFile)); err == nil {
		defer ignored.Close()
		patches = append(patches, ignored)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	removed := make(map[string]bool)
	written := make(map[string]bool)
	for file, err := range format.Read(join(patches)) {
		if err != nil {
			return 0, err
		}
		written[file.AfterID] = true
		hadContent := file.Binary || file.Removed > 0
		if file.After == patch.Absent && hadContent {
			removed[file.BeforeID] = true
		}
	}
	maps.DeleteFunc(removed, func(id string, _ bool) bool { return written[id] })
	inGit := objects.Store(PlaceOf(rec).Path).Sizes(slices.Collect(maps.Keys(removed)))
	return len(removed) - len(inGit), nil
}

// keepIgnoredPatch stores the patch of the ignored files, before it is applied for the first time.
// It holds the only other copy of what it removes or overwrites, and cannot be made again afterwards.
func (c *Changes) keepIgnoredPatch() error {
	if !c.withIgnored {
		return nil
	}
	applications, err := record.ReadApplications(c.rec.Dir)
	if err != nil || includeIgnored(applications) {
		return err
	}
	parts, err := record.ReadParts(c.rec.Dir)
	isIgnored := func(name wire.Text) bool { return c.ignoredPaths[string(name)] }
	if err != nil || slices.ContainsFunc(parts, func(part record.Part) bool { return slices.ContainsFunc(part.Files, isIgnored) }) {
		return err
	}
	fill := func(file io.Writer) error {
		_, err := io.Copy(file, join(c.patches[1:]))
		return err
	}
	return atomicfile.Stream(scratchOf(c.rec.Dir).path(ignoredPatchFile), fill, atomicfile.Options{Durable: true})
}
