package workspace

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/wire"
)

// maxPatchInput bounds the work that a task can cause, say with sparse files.
const maxPatchInput = 1 << 30

// Collect writes the patch and its summary into a record, once no process of
// the task is left. After a failure or a crash it can be called again.
func Collect(ctx context.Context, recordDir string) (Summary, error) {
	v, err := scratchOf(recordDir).view()
	if err != nil {
		return Summary{}, err
	}
	defer v.close()
	summary := Summary{V: version, Prefix: wire.Text(v.format().Prefix)}
	w, err := v.walk(&summary)
	if err != nil {
		return summary, err
	}
	w.noteOddFolders()
	v.noteOtherBranches(&summary)
	summary.Commits = v.scratch.holdsCommits(v.state)
	shown, ignored := v.splitIgnored(w.found)
	shown, ignored = v.completeMoves(ctx, shown, ignored)
	if err := writeJSON(v.scratch.path(foldersFile), w.receivingFolders(shown)); err != nil {
		return summary, err
	}
	if err := v.noteIgnored(ctx, ignored, &summary); err != nil {
		return summary, err
	}
	// If Postern is killed meanwhile, the unfinished patch goes with the scratch folder.
	options := atomicfile.Options{TempDir: string(v.scratch)}
	fill := func(file io.Writer) error { return v.writePatch(ctx, file, shown, &summary) }
	err = atomicfile.Stream(filepath.Join(recordDir, record.PatchFile), fill, options)
	if err != nil {
		return summary, err
	}
	if err := writeJSON(filepath.Join(recordDir, record.ChangesFile), summary); err != nil {
		return summary, err
	}
	_ = os.Remove(v.scratch.path(surveyFile)) // it can be large; a copy has none
	return summary, nil
}

// noteIgnored stores what IncludeIgnored needs later: the list of the ignored
// files and, as far as there is room, their former content.
func (v *view) noteIgnored(ctx context.Context, ignored []entry, summary *Summary) error {
	for i, e := range ignored {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		top, _, _ := strings.Cut(string(e.Path), "/")
		summary.Ignored.add(top)
		if !v.originals.wants(e) {
			continue
		}
		if before, sure, err := v.before(e); err == nil && sure {
			if err := v.originals.keep(&ignored[i], before.Content); err != nil {
				return err
			}
		}
	}
	return writeJSON(v.scratch.path(ignoredFile), ignored)
}

// splitIgnored judges a new file as git would in the tree that the task left,
// and any other as it would in the checkout: so a task cannot keep a change to
// one of the user's files out of the patch. What it gave to git is never ignored.
func (v *view) splitIgnored(touched []entry) (shown, ignored []entry) {
	before := v.matcher(beforeTask)
	after := v.matcher(afterTask)
	for _, e := range touched {
		matcher := after
		if e.Before.Exists() {
			matcher = before
		}
		if file := filepath.Join(v.roots[0].path, string(e.Path)); matcher.Ignored(file) && !after.Tracked(file) {
			ignored = append(ignored, e)
		} else {
			shown = append(shown, e)
		}
	}
	return shown, ignored
}

func (v *view) writePatch(ctx context.Context, out io.Writer, entries []entry, summary *Summary) error {
	buffered := bufio.NewWriter(out)
	writer := v.format().NewWriter(buffered)
	room := maxPatchInput
	for _, e := range entries {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		name := string(e.Path)
		if room <= 0 {
			summary.leaveOut(name, "the patch is full, at "+Size(maxPatchInput))
			continue
		}
		v.notePermissions(e, summary)
		before, sure, beforeErr := v.before(e)
		after, afterErr := v.after(name)
		room -= len(before.Content) + len(after.Content)
		if err := errors.Join(beforeErr, afterErr); err != nil {
			summary.leaveOut(name, reason(err))
			continue
		}
		if before.Equal(after) {
			continue
		}
		if !patch.Carries(name, after.Mode) {
			summary.leaveOut(name, "git refuses that name")
			continue
		}
		summary.Files++
		if !sure || v.isDisputed(name) {
			summary.Unsure.add(name)
		}
		if err := writer.Write(name, before, after); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// before returns a file as the task found it. If that is lost, it returns what
// the checkout has now, and sure says whether that is still the same.
func (v *view) before(e entry) (blob patch.Blob, sure bool, err error) {
	blob.Mode = patch.ModeOf(e.Before)
	isEmptyCopy := v.Method == Copy && e.Before.Size == 0
	if blob.Mode == patch.Absent || isEmptyCopy {
		return blob, !e.Unsure, nil
	}
	if e.End > 0 {
		blob.Content, err = v.originals.content(e)
		return blob, true, err
	}
	host := v.roots[0].host
	name := string(e.Path)
	now, err := host.Stat(name)
	blob.Mode = patch.ModeOf(now)
	if blob.Mode != patch.Absent {
		blob.Content, err = host.Read(name, patch.MaxFileSize)
		now, _ = host.Stat(name) // an edit may have overlapped the reading
	}
	// Under an overlay, e.Before was noted after the run, so only the time tells of an edit during it.
	unchanged := v.Method == Copy || now.Changed <= v.Started
	return blob, now == e.Before && unchanged && !e.Unsure, err
}

// after returns a file as the task left it.
func (v *view) after(name string) (blob patch.Blob, err error) {
	left := v.roots[0].left
	info, err := left.Stat(name)
	blob.Mode = patch.ModeOf(info)
	if blob.Mode != patch.Absent {
		makeReadable(left.Path(name))
		blob.Content, err = left.Read(name, patch.MaxFileSize)
	} else if info.Exists() && !info.IsDir() && !isWhiteout(info) {
		err = errors.New("it is a socket or a FIFO")
	}
	return blob, err
}
