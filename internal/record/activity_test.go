package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/event"
)

// The sample sets every field of format 1. It must never be edited.
func TestActivityFormat1OpensWhole(t *testing.T) {
	const dir = "testdata/activity-v1"
	var written bytes.Buffer
	for a, err := range Activities(dir) {
		if err := errors.Join(err, json.NewEncoder(&written).Encode(a)); err != nil {
			t.Fatal(err)
		}
	}
	if stored, _ := os.ReadFile(filepath.Join(dir, ActivityFile)); !bytes.Equal(stored, written.Bytes()) {
		t.Errorf("the activity reads as\n%s", &written)
	}
	if _, err := decodeActivity([]byte(`{"v":2,"kind":7}`)); !errors.Is(err, ErrNewer) {
		t.Error(err)
	}
}

func TestAReleasedRecordSaysThatItHasNoActivity(t *testing.T) {
	rec, err := Open("testdata/v1")
	if err != nil {
		t.Fatal(err)
	}
	layers := rec.Layers()
	if rec.HasActivity() || !layers[len(layers)-1].IsIdleRecorder() {
		t.Errorf("its layers are %+v", layers)
	}
}

func TestAFloodOfActivityIsBoundedAndHidesNoCredential(t *testing.T) {
	const sizeCap, flood = 10_000, 5000
	var out bytes.Buffer
	log := newFoldedLog[activityKey](&out, sizeCap, func(err error) { t.Error(err) })
	note := func(a Activity) {
		log.mu.Lock()
		defer log.mu.Unlock()
		log.add(keyOfActivity(a), event.Amounts{Count: 1})
	}
	for i := range flood {
		note(Activity{Kind: ExecActivity, ID: uint64(i + 1), Args: []string{strings.Repeat("x", 2*MaxCommand)}})
		note(Activity{Kind: FileActivity, Target: HiddenPath, Path: fmt.Sprint("/hidden/", i)})
	}
	note(Activity{Kind: FileActivity, Target: CredentialFile, Path: "~/.netrc"})
	log.close()
	counts := make(map[Target]uint64)
	for line := range bytes.Lines(out.Bytes()) {
		a, err := decodeActivity(line)
		if err != nil {
			t.Fatal(err)
		}
		counts[a.Target] += a.Count
	}
	if counts[""] != flood || counts[HiddenPath] != flood || out.Len() > 3*sizeCap || !strings.Contains(out.String(), "~/.netrc") {
		t.Errorf("%d bytes count %v", out.Len(), counts)
	}
}
