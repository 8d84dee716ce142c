package record

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/postern/postern/event"
)

func storeEvents(tb testing.TB, lines []byte) string {
	dir := tb.TempDir()
	if err := os.WriteFile(filepath.Join(dir, EventsFile), lines, 0o600); err != nil {
		tb.Fatal(err)
	}
	return dir
}

func TestCountsAddUp(t *testing.T) {
	for _, sizeCap := range []int64{defaultSizeCap, 10_000} {
		var out bytes.Buffer
		log := newEventLog(&out, sizeCap, func(err error) { t.Error(err) })
		random := rand.New(rand.NewPCG(3, 4))
		want := make(map[event.Verdict]event.Amounts)
		for i := range 30_000 {
			e := event.Event{
				Verdict: []event.Verdict{event.Allow, event.Deny}[random.IntN(2)], Proto: event.DNS, Host: fmt.Sprint(random.IntN(1 + i/2)),
				Amounts: event.Amounts{Count: random.Uint64N(3), BytesSent: random.Uint64N(100)},
			}
			sum := want[e.Verdict]
			sum.Add(e.Amounts)
			want[e.Verdict] = sum
			log.emit(e)
			if i%20_000 == 0 {
				log.tick()
			}
		}
		log.close()

		got, seq := make(map[event.Verdict]event.Amounts), uint64(0)
		for e, err := range Events(storeEvents(t, out.Bytes())) {
			seq++
			if err != nil || e.Seq != seq {
				t.Fatalf("line %d: %+v, %v", seq, e, err)
			}
			sum := got[e.Verdict]
			sum.Add(e.Amounts)
			got[e.Verdict] = sum
		}
		// Each of the two caps can be passed once, by the repeats that were pending.
		if fmt.Sprint(got) != fmt.Sprint(want) || int64(out.Len()) > 5*sizeCap || seq >= 30_000 {
			t.Errorf("cap %d: %d lines, %d bytes, sums %v; want %v", sizeCap, seq, out.Len(), got, want)
		}
	}
}

func TestFirstOccurrenceIsWrittenAtOnce(t *testing.T) {
	var out bytes.Buffer
	log := newEventLog(&out, defaultSizeCap, func(err error) { t.Error(err) })
	log.ticker.Stop()
	for range 3 {
		log.emit(event.Event{Verdict: event.Deny, Path: strings.Repeat("x", 1<<20), Amounts: event.Amounts{Count: 1}})
	}
	if strings.Count(out.String(), "\n") != 1 || out.Len() > 2*maxText {
		t.Errorf("before the fold: %.2000s", &out)
	}
	log.close()
	if !strings.HasSuffix(out.String(), `"count":2}`+"\n") {
		t.Errorf("after it: %s", &out)
	}
}

type fullDisk struct{ writes int }

func (d *fullDisk) Write([]byte) (int, error) {
	d.writes++
	return 1, syscall.ENOSPC
}

func TestNothingFollowsATornLine(t *testing.T) {
	var disk fullDisk
	var failure error
	log := newEventLog(&disk, defaultSizeCap, func(err error) { failure = err })
	log.emit(event.Event{Host: "a"})
	log.emit(event.Event{Host: "b"})
	log.close()
	if disk.writes != 1 || !errors.Is(failure, syscall.ENOSPC) {
		t.Errorf("%d writes, failure %v", disk.writes, failure)
	}
}

func FuzzEvents(f *testing.F) {
	const line = `{"v":1,"seq":1,"verdict":"deny","proto":"dns","ip":"::1","count":1}` + "\n"
	for _, seed := range []string{line + line[:20], "junk\n" + line, `{"v":2}` + "\n", strings.Repeat("x", 2*maxLine) + "\n" + line} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		results := 0
		for e, err := range Events(storeEvents(t, data)) {
			results++
			if err == nil && (e.V != event.Version || e.Verdict == "") {
				t.Errorf("read %+v", e)
			}
		}
		if lines := bytes.Count(data, []byte("\n")); results != lines {
			t.Errorf("%d results for %d whole lines", results, lines)
		}
	})
}
