// Package load tests a run under load and faults. It asserts counts, bounds and
// outcomes; `make bench` measures the times.
package load

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run, traffic.Generator)) }

const (
	// forbidden is an address of the test network's that no rule allows.
	forbidden = "203.0.113.9"
	resolver  = "203.0.113.53:53"
	request   = "GET / HTTP/1.1\r\nHost: " + forbidden + "\r\n\r\n"
)

var fetch = traffic.Job{Kind: traffic.Connect, Target: traffic.OriginTLS, Count: 1}

// scene is a network with an origin, in which the generator is the task.
type scene struct {
	*testnet.Net
	t    *testing.T
	task *traffic.Client
}

func newScene(t *testing.T) *scene {
	s := &scene{Net: testnet.New(t), t: t}
	traffic.StartOrigin(s.Net)
	return s
}

func (s *scene) command(flags ...string) *exec.Cmd {
	return traffic.Boxed(s.Net, append(flags, "--allow", traffic.OriginName, "--allow", traffic.OriginRaw)...)
}

func (s *scene) start(flags ...string) *scene {
	s.task = traffic.Start(s.t, s.Net, s.command(flags...))
	return s
}

func (s *scene) pid() int { return s.task.Cmd.Process.Pid }

// finish checks that allowed traffic is still served, ends the run and returns its events.
func (s *scene) finish() testnet.Events {
	s.t.Helper()
	s.task.Do(fetch)
	s.task.Finish().Want(0)
	return s.Events()
}

// The race detector multiplies the memory that a process uses. So under it
// these tests run with every assertion but that of their peak.
var peakUncheckedUnderRace = []string{"TestFloods", "TestManyTunnels", "TestStalledPeers"}

func (s *scene) wantPeakUnder(mib float64) {
	s.t.Helper()
	peak := traffic.PeakMiB(s.t, s.pid())
	s.t.Logf("the peak is %.0f MiB", peak)
	test, _, _ := strings.Cut(s.t.Name(), "/")
	if testnet.UnderRace() && slices.Contains(peakUncheckedUnderRace, test) {
		s.t.Log("the peak is not checked under the race detector")
		return
	}
	if peak >= mib {
		s.t.Errorf("want a peak under %.0f MiB", mib)
	}
}

func wantCount(t *testing.T, events testnet.Events, like event.Event, want int) {
	t.Helper()
	if got := events.Like(like).Sum().Count; got != uint64(want) {
		t.Errorf("recorded %d attempts, want %d, like %+v\nthe first lines: %+v", got, want, like, events[:min(len(events), 8)])
	}
}

// wantNothingForbidden fails if a packet reached the forbidden address.
func wantNothingForbidden(t *testing.T, watcher *testnet.Watcher) {
	t.Helper()
	for _, arrival := range watcher.Arrivals() {
		if matched, _ := filepath.Match("* "+forbidden+":*", arrival); matched {
			t.Errorf("%s got out", arrival)
		}
	}
}

// wantReadable has `postern log` read a record, and returns that.
func (s *scene) wantReadable(dir string) record.Record {
	s.t.Helper()
	if result := s.Postern("log", "--json", dir); result.Status != 0 {
		s.t.Errorf("log exited with %d: %s", result.Status, result.Stderr)
	}
	rec, err := record.Open(dir)
	testnet.Must(s.t, err)
	return rec
}

// descriptors returns what a process has open, as "socket:[12]" and the like.
func descriptors(pid int) []string {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	var open []string
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			open = append(open, target)
		}
	}
	return open
}
