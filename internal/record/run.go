// Package record writes and reads the folder that a run leaves behind.
// docs/record.md describes the format.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/postern/postern/internal/sys/atomicfile"
)

// Version is the format version in the "v" field of run.json.
const Version = 1

const maxRunSize = 256 << 20

// The files of a record.
const (
	RunFile     = "run.json"
	EventsFile  = "events.jsonl"
	CaptureFile = "denied.pcapng"
)

// ErrNewer marks a record or event in a format that only a later Postern reads.
var ErrNewer = errors.New("written by a newer Postern; upgrade to read it")

// ErrDamaged marks a run.json that cannot be decoded.
var ErrDamaged = errors.New("damaged")

// Mode is the command that made a record.
type Mode string

// The modes.
const (
	ModeRun     Mode = "run"
	ModeAttach  Mode = "attach"
	ModeSidecar Mode = "sidecar"
	ModePod     Mode = "pod"
)

// Run is the content of run.json.
type Run struct {
	V  int    `json:"v"`
	ID string `json:"id"`
	// Digest is set when the run finishes: "sha256:" and the digest of
	// run.json without this line. Through Files it covers the whole record.
	Digest    string   `json:"digest,omitempty"`
	Mode      Mode     `json:"mode"`
	Command   []string `json:"command"`
	Workspace string   `json:"workspace,omitempty"`
	// Project is the repository's main work tree, or else the workspace.
	Project string `json:"project,omitempty"`
	// Resumes is the id of the run whose work this one went on with.
	Resumes string `json:"resumes,omitempty"`
	// Disposable is "overlay" or "copy" if the task's writes were kept from the workspace.
	Disposable string    `json:"disposable,omitempty"`
	Container  Container `json:"container,omitzero"`
	Started    time.Time `json:"started"`
	// Finished is zero while the run lasts, and stays so if Postern is killed.
	Finished time.Time `json:"finished,omitzero"`
	Audit    bool      `json:"audit,omitempty"`
	// Policy is the merged policy without secrets. PolicyHash is "sha256:"
	// and the digest of its compact JSON.
	Policy      json.RawMessage `json:"policy"`
	PolicyHash  string          `json:"policy_hash"`
	Amendments  []Amendment     `json:"amendments,omitempty"`
	OpenedPorts []OpenedPort    `json:"opened_ports,omitempty"`
	// Questions are those that --ask put to the user, in the order of their answers.
	Questions   []AnsweredQuestion `json:"questions,omitempty"`
	Enforcement []Layer            `json:"enforcement"`
	Course
	// Replaced lists guarded paths that were replaced while the task ran.
	Replaced []string `json:"replaced,omitempty"`
	// Unhidden lists the first matches of `hide` that appeared where the task could write, and were left open.
	Unhidden []string `json:"unhidden,omitempty"`
	// OutsideTools holds the warnings about listed commands that ran without their tool's box.
	OutsideTools []string `json:"outside_tools,omitempty"`
	// Git holds what Postern said of git when the task had ended.
	Git        []string  `json:"git,omitempty"`
	Leftovers  Leftovers `json:"leftovers,omitzero"`
	ExitStatus *int      `json:"exit_status,omitempty"`
	// Error says why Postern itself failed the run.
	Error string `json:"error,omitempty"`
	// Totals is written when the run finishes.
	Totals Totals `json:"totals,omitzero"`
	// Files holds the digests of the record's other files, once the run has finished.
	Files map[string]FileDigest `json:"files,omitempty"`
}

// Layer is one protection, as it was observed before the task started.
type Layer struct {
	Name     string `json:"name"`
	Enforced bool   `json:"enforced"`
	Detail   string `json:"detail"`
	// Items lists what Detail sums up, such as each mount.
	Items []string `json:"items,omitempty"`
}

// ReadRun reads a record's run.json. The error wraps ErrNewer for a later format.
func ReadRun(dir string) (Run, error) {
	path := filepath.Join(dir, RunFile)
	data, err := readSmall(path, maxRunSize)
	if err != nil {
		return Run{}, err
	}
	var run Run
	// A field of the wrong type does not stop the decoder from reading "v".
	err = json.Unmarshal(data, &run)
	switch {
	case run.V > Version:
		return Run{}, fmt.Errorf("%s: format %d: %w", path, run.V, ErrNewer)
	case err != nil:
		return Run{}, fmt.Errorf("%s is %w: %w", path, ErrDamaged, err)
	case run.V < 1:
		return Run{}, fmt.Errorf("%s is %w, or not a Postern record: it has no format version", path, ErrDamaged)
	}
	return run, nil
}

// writeRun replaces run.json in one step, so a reader never sees half of it.
func writeRun(dir *os.Root, run Run) error {
	data, err := encodeRun(run)
	if err != nil {
		return err
	}
	return atomicfile.WriteIn(dir, RunFile, data, atomicfile.Options{})
}

func encodeRun(run Run) ([]byte, error) {
	data, err := json.MarshalIndent(run, "", "  ")
	return append(data, '\n'), err
}

// readSmall reads no more than limit bytes of a regular file.
func readSmall(path string, limit int64) ([]byte, error) {
	file, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// openRegular refuses what could block a reader for ever, such as a FIFO.
func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	}
	return file, nil
}
