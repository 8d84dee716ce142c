package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
)

// FileDigest pins one file of a finished record.
type FileDigest struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// digester is a writer that sums up what it is given.
type digester struct {
	hash hash.Hash
	size int64
}

func newDigester() *digester { return &digester{hash: sha256.New()} }

func (d *digester) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	return d.hash.Write(p)
}

func (d *digester) sum() FileDigest {
	return FileDigest{Size: d.size, SHA256: hex.EncodeToString(d.hash.Sum(nil))}
}

func digestFile(path string) (FileDigest, error) {
	file, err := openRegular(path)
	if err != nil {
		return FileDigest{}, err
	}
	defer file.Close()
	d := newDigester()
	_, err = io.Copy(d, file)
	return d.sum(), err
}

// digestRun sums the text of run.json, less the line that holds the result.
func digestRun(text []byte) string {
	if before, rest, found := bytes.Cut(text, []byte("\n  \"digest\": \"sha256:")); found {
		// Exactly the digits are dropped, so nothing can hide on that line.
		if digits, after, _ := bytes.Cut(rest, []byte(`",`)); len(digits) == 2*sha256.Size {
			text = slices.Concat(before, after)
		}
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// seal sets the digests of a run to which nothing more will be added. The
// streams were summed as they were written, so sealing does not read them.
func (w *Writer) seal(run *Run) error {
	run.Files = map[string]FileDigest{EventsFile: w.eventsSum.sum(), ActivityFile: w.activitySum.sum()}
	for _, name := range append([]string{CaptureFile}, changeFiles(*run)...) {
		digest, err := digestFile(filepath.Join(w.Dir(), name))
		if err == nil {
			run.Files[name] = digest
		} else if name == CaptureFile || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	text, err := encodeRun(*run)
	run.Digest = digestRun(text)
	return err
}

// changeFiles lists what a disposable run adds. They are absent if collecting its changes failed.
func changeFiles(run Run) []string {
	if run.Disposable == "" {
		return nil
	}
	return []string{PatchFile, ChangesFile}
}

// Check is the result of comparing one file with its digest.
type Check struct {
	File string `json:"file"`
	// Problem is empty if the file is intact.
	Problem string `json:"problem,omitempty"`
}

// Verify checks each file of a finished record, run.json first, in constant memory.
func Verify(rec Record) []Check {
	checks := []Check{{File: RunFile, Problem: runProblem(rec)}}
	names := slices.AppendSeq([]string{EventsFile, CaptureFile}, maps.Keys(rec.Files))
	for _, name := range []string{ActivityFile, PatchFile, ChangesFile} {
		if file, err := openRegular(filepath.Join(rec.Dir, name)); err == nil {
			file.Close()
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		checks = append(checks, VerifyFile(rec, name))
	}
	return checks
}

func runProblem(rec Record) string {
	text, err := readSmall(filepath.Join(rec.Dir, RunFile), maxRunSize)
	switch {
	case err != nil:
		return "unreadable: " + err.Error()
	case rec.Digest == "":
		return "holds no digest"
	case digestRun(text) != rec.Digest:
		return "edited"
	}
	return ""
}

// VerifyFile checks one file other than run.json.
func VerifyFile(rec Record, name string) Check {
	check := Check{File: name}
	want, sealed := rec.Files[name]
	if !sealed || name != filepath.Base(name) {
		check.Problem = "not covered by a digest"
		return check
	}
	got, err := digestFile(filepath.Join(rec.Dir, name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		check.Problem = "missing"
	case err != nil:
		check.Problem = "unreadable: " + err.Error()
	case got.Size < want.Size:
		check.Problem = fmt.Sprintf("cut or edited: %d of %d bytes are left", got.Size, want.Size)
	case got != want:
		check.Problem = "edited"
	}
	return check
}
