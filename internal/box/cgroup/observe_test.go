package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

// imitate returns a Group of plain files.
func imitate(t *testing.T, files map[string]string) *Group {
	g := &Group{dir: t.TempDir()}
	if err := os.Mkdir(g.leaf(), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(g.dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return g
}

func TestCapsAreReadBack(t *testing.T) {
	asked := Caps{Memory: 64 << 20, Processes: 50, CPUs: 0.29}
	g := imitate(t, map[string]string{"memory.max": "", "memory.swap.max": "", "pids.max": "", "cpu.max": ""})
	if err := impose(g.dir, asked); err != nil {
		t.Fatal(err)
	}
	if held, err := g.Observe(asked); err != nil || held != asked {
		t.Errorf("observed %+v, %v", held, err)
	}
	for _, lifted := range []map[string]string{{"memory.max": "max\n"}, {}} {
		if _, err := imitate(t, lifted).Observe(Caps{Memory: 1 << 20}); err == nil {
			t.Errorf("%q passed for a cap", lifted)
		}
	}
}

func TestHits(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  Hits
	}{
		"counted above":             {map[string]string{"memory.events": "max 90\noom 1\noom_kill 2\n", "pids.events": "max 3\n"}, Hits{Killed: 2, Refused: 3}},
		"counted in the task's own": {map[string]string{"memory.events": "oom 1\noom_kill 0\n", "task/memory.events": "oom_kill 1\n", "task/pids.events": "max 4\n"}, Hits{Killed: 1, Refused: 4}},
		"the machine lacked memory": {map[string]string{"memory.events": "oom 0\noom_kill 1\n"}, Hits{}},
	} {
		if got := imitate(t, c.files).Hits(); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
