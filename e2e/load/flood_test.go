package load

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
	"github.com/postern/postern/event"
)

func TestManyTunnels(t *testing.T) {
	t.Parallel()
	const tunnels, download = 5000, 64 << 20
	s := newScene(t).start()
	s.task.Do(traffic.Job{Kind: traffic.Hold, Target: traffic.OriginTLS, Count: tunnels, Workers: 8})
	s.task.Do(traffic.Job{Kind: traffic.Bulk, Target: traffic.OriginRaw, Count: download})
	if alive := s.task.Do(traffic.Job{Kind: traffic.Ping}).Done; alive != tunnels {
		t.Errorf("%d tunnels answer, want %d", alive, tunnels)
	}
	s.wantPeakUnder(200)
	events := s.finish()
	wantCount(t, events, event.Event{Verdict: event.Allow, Proto: event.TLS}, tunnels+1)
	wantCount(t, events, event.Event{Verdict: event.Deny}, 0)
}

func TestFloods(t *testing.T) {
	t.Parallel()
	const flood = 100_000
	for _, c := range []struct {
		job traffic.Job
		// failures is how many operations the generator must see fail.
		failures  int
		like      event.Event
		recordMiB int64
	}{
		{traffic.Job{Kind: traffic.Exchange, Target: forbidden + ":80", Text: []byte(request), Workers: 8}, 0, event.Event{Reason: event.DirectIP}, 1},
		{traffic.Job{Kind: traffic.Datagrams, Target: forbidden + ":4000", Text: []byte("x")}, flood, event.Event{Proto: event.UDP}, 8},
		{traffic.Job{Kind: traffic.Lookups, Target: resolver, Text: []byte("n#.refused.test"), Workers: 2}, flood, event.Event{Proto: event.DNS, Reason: event.NotAllowed}, 32},
	} {
		t.Run(string(c.job.Kind), func(t *testing.T) {
			t.Parallel()
			s := newScene(t).start()
			watcher := s.Watch()
			c.job.Count, c.job.Beside = flood, traffic.OriginTLS
			if outcome := s.task.Try(c.job); outcome.Failed != c.failures || outcome.Done != flood-c.failures {
				t.Errorf("want %d of %d to fail, but %+v", c.failures, flood, outcome)
			}
			s.wantPeakUnder(150)
			events := s.finish()
			wantCount(t, events, c.like, flood)
			wantCount(t, events, event.Event{Verdict: event.Deny}, flood)

			rec := s.LastRun()
			if rec.Totals.Denied != flood {
				t.Errorf("run.json counts %d refusals", rec.Totals.Denied)
			}
			if size := folderSize(t, rec.Dir); size > c.recordMiB<<20 {
				t.Errorf("the record takes %d bytes, want at most %d MiB", size, c.recordMiB)
			}
			if stderr := s.task.Stderr.String(); len(stderr) == 0 || len(stderr) > 16<<10 {
				t.Errorf("stderr has %d bytes, want some, and at most 16 KiB", len(stderr))
			}
			wantNothingForbidden(t, watcher)
			if asked := s.Lookups(); !slices.Equal(asked, []string{traffic.OriginName}) {
				t.Errorf("the world's resolver was asked for %d names, such as %q", len(asked), asked[:min(len(asked), 3)])
			}
		})
	}
}

func folderSize(t *testing.T, dir string) (size int64) {
	entries, err := os.ReadDir(dir)
	testnet.Must(t, err)
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		testnet.Must(t, err)
		size += info.Size()
	}
	return size
}
