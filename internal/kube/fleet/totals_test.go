package fleet

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/review/monitor"
)

// Pods count, end and lose their files, and the agent dies, in any order.
func TestTotalsAreExactWhateverRestarts(t *testing.T) {
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		n := newNode(t)
		counted := make(map[Link]uint64)
		var all uint64
		for range 150 {
			n.now = n.now.Add(time.Second)
			if len(n.links) < 3 {
				n.start(fmt.Sprint("team", random.IntN(2)), fmt.Sprint("job/", random.IntN(3)))
			}
			link := n.links[random.IntN(len(n.links))]
			switch random.IntN(8) {
			case 0:
				n.end(link)
			case 1: // the agent dies before the pod's folder is gone
				n.totals.Retire(link)
				n.restart()
			case 2:
				n.restart()
			case 3: // a reboot empties the folder until the gateway is back
				must(t, os.RemoveAll(filepath.Join(link.Dir, kube.CountsFile)))
				n.restart()
				n.scrape()
				n.write(link, denials("bad.test", counted[link]))
			case 4:
				n.scrape().want(float64(all), denied)
			default:
				more := random.Uint64N(5)
				all += more
				counted[link] += more
				n.write(link, denials("bad.test", counted[link]))
			}
		}
		n.scrape().want(float64(all), denied)
		if len(n.warnings) > 0 || t.Failed() {
			t.Fatalf("seed %d: %v", seed, n.warnings)
		}
	}
}

func TestASeriesThatFallsAddsNothingUnlessItBeganAnew(t *testing.T) {
	n := newNode(t)
	link := n.start("ci", "job/a")
	anew := denials("bad.test", 2)
	anew.First = n.now
	for _, step := range []struct {
		series monitor.Series
		want   float64
	}{{denials("bad.test", 5), 5}, {denials("bad.test", 3), 5}, {denials("bad.test", 6), 6}, {anew, 8}, {anew, 8}} {
		n.write(link, step.series)
		n.scrape().want(step.want, denied)
	}
}

func TestNoScrapeShowsWhatIsNotSaved(t *testing.T) {
	n := newNode(t)
	link := n.start("ci", "job/a")
	n.write(link, denials("bad.test", 5))
	must(t, os.Remove(n.stateDir))
	n.end(link)
	reply := httptest.NewRecorder()
	n.totals.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if reply.Code != http.StatusInternalServerError || len(n.warnings) != 1 {
		t.Errorf("status %d, warnings %v", reply.Code, n.warnings)
	}
	must(t, os.Mkdir(n.stateDir, 0o700))
	n.scrape().want(5, denied)
}

// stalledReader stands for a scraper that reads nothing until it is released.
type stalledReader struct {
	*httptest.ResponseRecorder
	writing func()
	release chan struct{}
}

func (s stalledReader) Write(content []byte) (int, error) {
	s.writing()
	<-s.release
	return len(content), nil
}

func TestStalledScrapesAreFewAndHoldUpNoPod(t *testing.T) {
	n := newNode(t)
	link := n.start("ci", "job/a")
	release := make(chan struct{})
	var stalled, ended sync.WaitGroup
	stalled.Add(maxScrapes)
	for range maxScrapes {
		reader := stalledReader{httptest.NewRecorder(), sync.OnceFunc(stalled.Done), release}
		ended.Go(func() { n.totals.ServeHTTP(reader, httptest.NewRequest(http.MethodGet, "/metrics", nil)) })
	}
	stalled.Wait()
	impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	reply := httptest.NewRecorder()
	n.totals.ServeHTTP(reply, httptest.NewRequestWithContext(impatient, http.MethodGet, "/metrics", nil))
	if reply.Code != http.StatusServiceUnavailable {
		t.Errorf("one scrape too many got the status %d", reply.Code)
	}
	n.write(link, denials("bad.test", 5))
	n.end(link)
	close(release)
	ended.Wait()
	n.scrape().want(5, denied)
}

func TestRunSavesAtItsEnd(t *testing.T) {
	n := newNode(t)
	n.write(n.start("ci", "job/a"), denials("bad.test", 5))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	n.totals.Run(ctx)
	n.links = nil
	n.restart()
	n.scrape().want(5, denied)
}

func TestABadFileIsCountedOnceAndHarmsNoOtherPod(t *testing.T) {
	text := func(content string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(content), 0o600) }
	}
	sample, err := filepath.Abs("testdata/counts-v1.json")
	must(t, err)
	for name, create := range map[string]func(path string) error{
		"empty":       text(""),
		"unversioned": text("{}"),
		"newer":       text(`{"v":2,"series":7}`),
		"negative":    text(`{"v":1,"series":[{"value":-1}]}`),
		"escapes":     text(`{"v":1,"series":[{"first":"\u001b` + strings.Repeat("x", 5000) + `"}]}`),
		"long":        text(`{"v":1}` + strings.Repeat(" ", maxCountsSize)),
		"many":        text(`{"v":1,"series":[{}` + strings.Repeat(`,{"value":1}`, maxPodSeries) + `]}`),
		"link":        func(path string) error { return os.Symlink(sample, path) },
		"pipe":        func(path string) error { return unix.Mkfifo(path, 0o600) },
		"folder":      func(path string) error { return os.Mkdir(path, 0o700) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			must(t, create(filepath.Join(n.start("bad", "job/a").Dir, kube.CountsFile)))
			n.write(n.start("good", "job/a"), denials("bad.test", 3))
			n.scrape()
			n.restart()
			page := n.scrape()
			page.want(3, denied)
			cause := `cause="corrupt"`
			if name == "newer" {
				cause = `cause="newer"`
			}
			page.want(1, "unreadable_records_total", `namespace="bad"`, cause)
			if text := fmt.Sprint(n.warnings); len(n.warnings) != 1 || len(text) > 500 || strings.Contains(text, "\x1b") {
				t.Errorf("warnings: %q", n.warnings)
			}
		})
	}
}

func TestALaterGatewayIsCountedAsFarAsItIsUnderstood(t *testing.T) {
	n := newNode(t)
	newReason := denials("bad.test", 2)
	newReason.Labels[0] = "later"
	n.write(n.start("ci", ""), newReason, monitor.Series{Family: "later", Value: 1})
	page := n.scrape()
	page.want(2, denied, `reason="other"`, `workload="(none)"`)
	page.wantSeries(0, "later")
}

func TestCountsNeverWrapAround(t *testing.T) {
	n := newNode(t)
	for range 3 {
		n.write(n.start("ci", "job/a"), denials("bad.test", math.MaxUint64))
		n.scrape().want(maxCount, denied)
	}
}

// Prometheus takes a rate from a series that rises, and so from none that belongs to one short Job.
func TestConnectTimesAddUpInTheNamespace(t *testing.T) {
	n := newNode(t)
	for _, workload := range []string{"job/a", "job/b"} {
		n.writeText(n.start("ci", workload), `{"v":1,"connect":{"count":2}}`)
	}
	page := n.scrape()
	page.want(4, "connect_seconds_count", `namespace="ci"`)
	page.wantSeries(1, "connect_seconds_count")
}

func TestFormatsOfVersion1(t *testing.T) {
	n := newNode(t)
	must(t, os.CopyFS(n.stateDir, os.DirFS("testdata/state-v1")))
	n.restart()
	counts, err := os.ReadFile("testdata/counts-v1.json")
	must(t, err)
	link := n.start("ci", "job/build")
	n.links[0].Pod.UID = "sample"
	n.writeText(link, string(counts))
	// The state has 7 denials, of which 3 are among this pod's 5.
	page := n.scrape()
	page.want(9, denied, `namespace="ci"`, `workload="job/build"`, `host="bad.test"`)
	page.want(2, "runs_total")
	page.want(1, "runs_active")
	page.want(2, "connect_seconds_count")
	page.want(2, "connect_seconds_bucket", `le="0.005"`)
}

func TestDamagedTotalsAreSetAside(t *testing.T) {
	for _, damaged := range []string{
		"", `{"v":2}`, `{"v":1}`, `{"v":1,"namespaces":{"a":null},"pods":{}}`,
		`{"v":1,"namespaces":{"a":{}},"pods":{}}`, `{"v":1,"namespaces":{"a":{"workloads":{"b":null}}},"pods":{}}`,
		`{"v":1,"namespaces":{},"pods":{"a":null}}`,
	} {
		n := newNode(t)
		must(t, os.WriteFile(n.totals.statePath(), []byte(damaged), 0o600))
		n.restart()
		n.write(n.start("ci", "job/a"), denials("bad.test", 1))
		n.scrape().want(1, denied)
		kept, err := os.ReadFile(n.totals.statePath() + ".unreadable")
		if err != nil || string(kept) != damaged || len(n.warnings) != 1 {
			t.Errorf("%q: kept %q (%v), warnings %v", damaged, kept, err, n.warnings)
		}
	}
}

func FuzzAnyFileMakesValidMetrics(f *testing.F) {
	f.Add("job/a", `{"v":1,"series":[{"family":"denials","labels":["port","tcp","a\"\n\u001b"],"value":1}]}`)
	f.Add("\xff\x1b"+strings.Repeat("é", 300), `{"v":1,"connect":{"buckets":[9],"count":1}}`)
	f.Add("(other)", `{"v":1,"series":[{"family":"runs","labels":["a"],"value":1},{"family":"runs","labels":["b"],"value":1}]}`)
	f.Fuzz(func(t *testing.T, workload, content string) {
		n := newNode(t)
		n.writeText(n.start("ci", workload), content)
		n.scrape()
		n.restart()
		page := n.scrape()
		page.want(1, "postern_runs_active{")
		page.wantSeries(1, "postern_runs_active{")
	})
}

// BenchmarkScrape is a full node, whose 110 pods are in 10 workloads.
func BenchmarkScrape(b *testing.B) {
	n := newNode(b)
	var series []monitor.Series
	for i := range 20 {
		series = append(series, denials(fmt.Sprint(i, ".test"), 1))
	}
	for i := range 110 {
		n.write(n.start("ci", fmt.Sprint("job/", i%10)), series...)
	}
	for b.Loop() {
		n.totals.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil))
	}
}

// BenchmarkHostileNode is a scrape of a node whose 110 gateways all change their files for each, to cost the most.
func BenchmarkHostileNode(b *testing.B) {
	for name, content := range map[string]func(round int) string{
		"empty series": func(round int) string {
			return fmt.Sprintf(`{"v":1,"series":[{"value":%d}%s]}`, round, strings.Repeat(",{}", maxCountsSize/3-20))
		},
		"long names": func(round int) string {
			var series []monitor.Series
			for i := range maxPodSeries {
				series = append(series, denials(fmt.Sprint(i, strings.Repeat("\x7f", 400)), uint64(round)))
			}
			content, err := encodeCounts(monitor.Counts{Series: series})
			must(b, err)
			return string(content)
		},
	} {
		b.Run(name, func(b *testing.B) {
			n := newNode(b)
			for range 110 {
				n.start("ci", "job/a")
			}
			n.totals.clock = time.Now
			for round := 1; b.Loop(); round++ {
				b.StopTimer()
				text := content(round)
				for _, link := range n.links {
					n.writeText(link, text)
				}
				b.StartTimer()
				n.totals.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil))
			}
		})
	}
}
