package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestCommittedFilesAreCurrent(t *testing.T) {
	files, err := render()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join("..", name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("dashboards/%s is not what the generator writes (%v); run `make dashboards`", name, err)
		}
	}
	committed, _ := filepath.Glob("../*.json")
	for _, path := range committed {
		if files[filepath.Base(path)] == nil {
			t.Errorf("the generator does not write %s", path)
		}
	}
}
