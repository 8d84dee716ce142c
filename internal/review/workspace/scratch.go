// Package workspace keeps a disposable run's writes in its record folder, and
// turns them into a patch.
//
// The record's scratch folder holds:
//
//	state.json    what Prepare decided; written last, before the task starts
//	N/files       for the Nth root: the overlay's upper layer, or the copy
//	N/work        the overlay's work folder
//	copied.json   for a copy: each file and folder as it was copied
//	survey.jsonl  for an overlay, until the patch is written: what each folder held when the run began
//	folders.json  after the run: the user's folders to which the patch adds files
//	ignored.json  after the run: the changed files that the patch leaves out
//	ignored.patch their patch, once it is applied
//	resumed.json  the records of the runs that went on with this one
//	intake        during `apply --branch`: the repositories in which the task's objects are checked
//	refused       an empty file, whose time is that of the latest apply that met a conflict
//	originals     the former content of small files, one after another
package workspace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// version is the format of the scratch folder and of changes.json.
const version = 1

const (
	stateFile        = "state.json"
	copiedFile       = "copied.json"
	ignoredFile      = "ignored.json"
	ignoredPatchFile = "ignored.patch"
	surveyFile       = "survey.jsonl"
	foldersFile      = "folders.json"
	resumedFile      = "resumed.json"
	intakeDir        = "intake"
	refusedFile      = "refused"
	originalsFile    = "originals"
)

// Method is a way to keep writes from the workspace.
type Method string

// The methods.
const (
	Auto    Method = "auto"
	Overlay Method = "overlay"
	Copy    Method = "copy"
)

// ParseMethod reads the value of --disposable.
func ParseMethod(text string) (Method, error) {
	if method := Method(text); method == Auto || method == Overlay || method == Copy {
		return method, nil
	}
	return "", cure.With(fmt.Errorf("--disposable=%s is unknown", text),
		"Use --disposable, --disposable=overlay or --disposable=copy")
}

// state is all that collecting the changes needs, so that it can follow a crash.
type state struct {
	V      int    `json:"v"`
	Method Method `json:"method"`
	// Started is in nanoseconds, to compare with a file's ctime.
	Started int64 `json:"started"`
	// Roots are the disposable folders: the workspace, and its git folder if that is elsewhere.
	Roots        []wire.Text `json:"roots"`
	Top          wire.Text   `json:"top"`
	GitDir       wire.Text   `json:"git_dir"`
	CommonDir    wire.Text   `json:"common_dir"`
	GlobalIgnore wire.Text   `json:"global_ignore"`
	Hidden       []wire.Text `json:"hidden"`
	SHA256       bool        `json:"sha256"`
	// Surveyed is false in the record of an earlier Postern, which made no survey.
	Surveyed bool `json:"surveyed,omitempty"`
	// Identity is that of the workspace. It is unknown in an earlier Postern's record, and in a
	// record that was copied, since its checkout is likely a copy too. ScratchIdentity tells that.
	Identity        tree.Identity `json:"identity,omitzero"`
	ScratchIdentity tree.Identity `json:"scratch_identity,omitzero"`
	// Head is the text of git's HEAD when the run began. An earlier Postern did not note it.
	Head wire.Text `json:"head,omitempty"`
	// Resumes is the record of the run that this one went on with, and FirstStarted is when the first of that chain began.
	Resumes      wire.Text `json:"resumes,omitempty"`
	FirstStarted int64     `json:"first_started,omitempty"`
	// Disputed are the files, sorted, that begin as an earlier task left them although the user has changed them too.
	Disputed []wire.Text `json:"disputed,omitempty"`
	// Merged are the ids of the earlier tasks' commits that the user had merged when this run began.
	Merged []string `json:"merged,omitempty"`
}

func (s state) firstStarted() int64 { return cmp.Or(s.FirstStarted, s.Started) }

func (s state) isDisputed(name string) bool {
	_, is := slices.BinarySearch(s.Disputed, wire.Text(name))
	return is
}

// isPrivate is true of the names in the workspace of git's folders and of what was hidden from the task.
func (s state) isPrivate(name string) bool {
	full := wire.Text(filepath.Join(string(s.Roots[0]), name))
	return s.isGitFolder(name) || slices.Contains(s.Hidden, full)
}

func (s state) isGitFolder(name string) bool {
	full := wire.Text(filepath.Join(string(s.Roots[0]), name))
	return filepath.Base(name) == ".git" || full == s.CommonDir || full == s.GitDir
}

// isSound reports whether there is a workspace, and it lies in the work tree.
func (s state) isSound() bool {
	top := string(s.Top)
	return len(s.Roots) > 0 && filepath.IsAbs(top) && hostpath.Within(string(s.Roots[0]), top)
}

func (s state) format() patch.Format {
	format := patch.Format{SHA256: s.SHA256}
	if s.Top != s.Roots[0] {
		format.Prefix = string(s.Roots[0][len(s.Top)+1:]) + "/"
	}
	return format
}

// scratch is the path of a scratch folder.
type scratch string

func scratchOf(recordDir string) scratch {
	return scratch(filepath.Join(recordDir, record.ScratchDir))
}

func (s scratch) path(name string) string { return filepath.Join(string(s), name) }
func (s scratch) files(root int) string   { return s.path(strconv.Itoa(root) + "/files") }
func (s scratch) work(root int) string    { return s.path(strconv.Itoa(root) + "/work") }

func (s scratch) state() (state, error) {
	st, err := readJSON[state](s.path(stateFile))
	switch {
	case st.V > version:
		err = fmt.Errorf("%s: %w", s, record.ErrNewer)
	case err == nil && !st.isSound():
		err = fmt.Errorf("%s is damaged", s.path(stateFile))
	case st.ScratchIdentity.HasLeft(string(s)):
		st.Identity = tree.Identity{}
	}
	return st, err
}

func readJSON[T any](path string) (value T, err error) {
	const maxSize = 2<<30 - 1
	data, err := hostpath.ReadFile(path, maxSize)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

// writeJSON makes the file appear whole or not at all.
func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), atomicfile.Options{})
}
