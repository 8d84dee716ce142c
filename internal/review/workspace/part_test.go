package workspace

import (
	"encoding/base64"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/record"
)

func TestAPartNeverHoldsOnlyTheRemovalOfAMove(t *testing.T) {
	o := outline{
		removed: map[string][]string{"unique": {"a"}, "common": {"x/one", "x/two"}, "gone": {"g"}},
		added:   map[string][]string{"unique": {"b"}, "common": {"y/one", "y/two"}},
	}
	for asked, want := range map[string]string{
		"a": "a b", "b": "a b", "g": "g", "x/two": "x/two y/two", "y/one": "y/one", "x/one x/two": "x/one x/two y/one y/two",
	} {
		chosen := make(map[string]bool)
		addAll(chosen, strings.Fields(asked))
		o.completeMoves(chosen)
		if got := strings.Join(slices.Sorted(maps.Keys(chosen)), " "); got != want {
			t.Errorf("%s takes %s, want %s", asked, got, want)
		}
	}
}

func TestReadsPartsAndLineageOfVersion1(t *testing.T) {
	earlier, later := t.TempDir(), t.TempDir()
	encode := func(path string) string { return base64.StdEncoding.EncodeToString([]byte(path)) }
	for path, content := range map[string]string{
		earlier + "/parts.json":           `{"v":1,"taken":[{"checkout":"L3Nob3A=","files":["YQ==","Yi9j"]}]}`,
		earlier + "/scratch/resumed.json": `{"v":1,"records":["L2dvbmU=","` + encode(later) + `"]}`,
		later + "/scratch/state.json":     `{"v":1,"method":"copy","roots":["Lw=="],"top":"Lw==","resumes":"` + encode(earlier) + `","disputed":["YQ=="]}`,
	} {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	changes := &Changes{rec: record.Record{Dir: earlier}}
	if taken, err := changes.takenParts("/shop"); err != nil || len(taken) != 2 || !taken["b/c"] {
		t.Errorf("the parts are %v, %v", taken, err)
	}
	if st, err := scratchOf(later).state(); err != nil || !st.isDisputed("a") {
		t.Errorf("the state is %+v, %v", st, err)
	}
	if Successor(earlier) != later || Predecessor(later) != earlier {
		t.Errorf("the runs lead to %q and %q", Successor(earlier), Predecessor(later))
	}
}
