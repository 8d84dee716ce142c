package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// The sample sets every field of format 1. It must never be edited.
func TestFormat1OpensWhole(t *testing.T) {
	const dir = "testdata/v1"
	rec, err := Open(dir)
	if err != nil || rec.State != Finished {
		t.Fatal(rec.State, err)
	}
	var written bytes.Buffer
	encoder := json.NewEncoder(&written)
	var totals Totals
	for e, err := range Events(dir) {
		if err := errors.Join(err, encoder.Encode(e)); err != nil {
			t.Fatal(err)
		}
		totals.Add(e)
	}
	if stored, _ := os.ReadFile(filepath.Join(dir, EventsFile)); !bytes.Equal(stored, written.Bytes()) || totals != rec.Totals {
		t.Errorf("the events read as %+v:\n%s", totals, &written)
	}
	var compact bytes.Buffer
	stored, _ := os.ReadFile(filepath.Join(dir, RunFile))
	again, err := json.Marshal(rec.Run)
	if err := errors.Join(err, json.Compact(&compact, stored)); err != nil || !bytes.Equal(again, compact.Bytes()) {
		t.Errorf("run.json reads as %s, %v", again, err)
	}
}

func TestLaterFormatIsNamed(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, RunFile), []byte(`{"command":"changed","v":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir); !errors.Is(err, ErrNewer) {
		t.Error(err)
	}
}
