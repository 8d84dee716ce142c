package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/wire"
)

// partsFile is written after the run, so no digest covers it.
const (
	partsFile    = "parts.json"
	partsVersion = 1
)

// Part is one time that some of a run's changed files were applied.
type Part struct {
	Checkout wire.Text   `json:"checkout"`
	Files    []wire.Text `json:"files"`
}

type parts struct {
	V     int    `json:"v"`
	Taken []Part `json:"taken"`
}

// Outcome is what a record notes of an apply.
type Outcome struct {
	Application
	// Part names the files, if the patch is taken in parts.
	Part []wire.Text `json:"part,omitempty"`
	// IsPartial says that more of the patch is waiting, so the run does not count as applied.
	IsPartial bool `json:"partial,omitempty"`
}

// ReadParts returns the parts that were applied of the record in dir.
func ReadParts(dir string) ([]Part, error) {
	const maxSize = 1 << 30
	path := filepath.Join(dir, partsFile)
	data, err := readSmall(path, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stored parts
	err = json.Unmarshal(data, &stored)
	switch {
	case stored.V > partsVersion:
		return nil, fmt.Errorf("%s: %w", path, ErrNewer)
	case err != nil:
		return nil, fmt.Errorf("%s is %w: %w", path, ErrDamaged, err)
	}
	return stored.Taken, nil
}

// Note writes the outcome to the record in dir. It can be repeated.
func (o Outcome) Note(dir string) error {
	if len(o.Part) > 0 {
		if err := notePart(dir, Part{Checkout: o.Checkout, Files: o.Part}); err != nil {
			return err
		}
	}
	if o.IsPartial {
		return nil
	}
	return NoteApplied(dir, o.Application)
}

func notePart(dir string, part Part) error {
	all, err := ReadParts(dir)
	if err != nil || slices.ContainsFunc(all, func(other Part) bool { return reflect.DeepEqual(other, part) }) {
		return err
	}
	data, err := json.Marshal(parts{V: partsVersion, Taken: append(all, part)})
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, partsFile), append(data, '\n'), atomicfile.Options{Durable: true})
}
