package workspace

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
)

const (
	// maxPatchInput bounds the work that a task can cause, say with sparse files.
	maxPatchInput = 1 << 30
	// maxListed bounds each list of a Summary.
	maxListed = 100
)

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
}

// List counts files, and names the first few.
type List struct {
	Count uint64   `json:"count"`
	Paths []string `json:"paths"`
}

func (l *List) add(path string) {
	path = safetext.Escape(path)
	if l.Count++; len(l.Paths) < maxListed && !slices.Contains(l.Paths, path) {
		l.Paths = append(l.Paths, path)
	}
}

func (s *Summary) leaveOut(name, reason string) {
	s.LeftOut.add(safetext.Clip(name, 300) + ": " + reason)
}

// Collect writes the patch and its summary into a record, once no process of
// the task is left. After a failure or a crash it can be called again.
func Collect(recordDir string) (Summary, error) {
	v, err := scratchOf(recordDir).view()
	if err != nil {
		return Summary{}, err
	}
	defer v.close()
	summary := Summary{V: version, Prefix: wire.Text(v.format().Prefix)}
	touched, err := v.touched(&summary)
	if err != nil {
		return summary, err
	}
	v.noteOtherBranches(&summary)
	shown, ignored := v.splitIgnored(touched)
	for i, e := range ignored {
		top, _, _ := strings.Cut(string(e.Path), "/")
		summary.Ignored.add(top)
		if !v.originals.wants(e) {
			continue
		}
		if before, sure, err := v.before(e); err == nil && sure {
			if err := v.originals.keep(&ignored[i], before.Content); err != nil {
				return summary, err
			}
		}
	}
	if err := writeJSON(v.scratch.path(ignoredFile), ignored); err != nil {
		return summary, err
	}
	// If Postern is killed meanwhile, the unfinished patch goes with the scratch folder.
	options := atomicfile.Options{TempDir: string(v.scratch)}
	fill := func(file io.Writer) error { return v.writePatch(file, shown, &summary) }
	err = atomicfile.Stream(filepath.Join(recordDir, record.PatchFile), fill, options)
	if err != nil {
		return summary, err
	}
	return summary, writeJSON(filepath.Join(recordDir, record.ChangesFile), summary)
}

// splitIgnored judges a new file as git would in the tree that the task left,
// and any other as it would in the checkout: so a task cannot keep a change to
// one of the user's files out of the patch. What it gave to git is never ignored.
func (v *view) splitIgnored(touched []entry) (shown, ignored []entry) {
	before, after := v.matcher(false), v.matcher(true)
	for _, e := range touched {
		matcher := after
		if e.Before.Exists() {
			matcher = before
		}
		if file := v.roots[0].host.Path(string(e.Path)); matcher.Ignored(file) && !after.Tracked(file) {
			ignored = append(ignored, e)
		} else {
			shown = append(shown, e)
		}
	}
	return shown, ignored
}

func (v *view) writePatch(out io.Writer, entries []entry, summary *Summary) error {
	buffered, format, room := bufio.NewWriter(out), v.format(), maxPatchInput
	for _, e := range entries {
		name := string(e.Path)
		if room <= 0 {
			summary.leaveOut(name, "the patch is full, at "+Size(maxPatchInput))
			continue
		}
		before, sure, beforeErr := v.before(e)
		after, afterErr := v.after(name)
		room -= len(before.Content) + len(after.Content)
		if err := errors.Join(beforeErr, afterErr); err != nil {
			summary.leaveOut(name, reason(err))
			continue
		}
		if before.Mode == after.Mode && slices.Equal(before.Content, after.Content) {
			continue
		}
		if !patch.Carries(name, after.Mode) {
			summary.leaveOut(name, "git refuses that name")
			continue
		}
		if summary.Files++; !sure {
			summary.Unsure.add(name)
		}
		if err := format.Write(buffered, name, before, after); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// before returns a file as the task found it. If that is lost, it returns what the checkout has now.
func (v *view) before(e entry) (blob patch.Blob, sure bool, err error) {
	if blob.Mode = patch.ModeOf(e.Before); blob.Mode == patch.Absent {
		return blob, true, nil
	}
	if e.End > 0 {
		blob.Content, err = v.originals.content(e)
		return blob, true, err
	}
	host, name := v.roots[0].host, string(e.Path)
	now, err := host.Stat(name)
	if blob.Mode = patch.ModeOf(now); blob.Mode != patch.Absent {
		blob.Content, err = host.Read(name, patch.MaxFileSize)
		now, _ = host.Stat(name) // an edit may have overlapped the reading
	}
	return blob, now == e.Before && (v.Method == Copy || now.Changed <= v.Started), err
}

func (v *view) after(name string) (blob patch.Blob, err error) {
	left := v.roots[0].left
	info, err := left.Stat(name)
	if blob.Mode = patch.ModeOf(info); blob.Mode != patch.Absent {
		unlock(left.Path(name))
		blob.Content, err = left.Read(name, patch.MaxFileSize)
	} else if info.Exists() && !info.IsDir() && !isWhiteout(info) {
		err = errors.New("it is a socket or a FIFO")
	}
	return blob, err
}

// Size returns "512 B", "1.5 KiB" and the like.
func Size(bytes uint64) string {
	value, unit := float64(bytes), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value, unit = value/1024, larger
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + unit
}
