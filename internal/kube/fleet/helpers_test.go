package fleet

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/review/monitor"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// node is an agent's totals with pods and a clock that the test moves.
type node struct {
	tb       testing.TB
	stateDir string
	totals   *Totals
	links    []Link
	now      time.Time
	warnings []error
}

func newNode(tb testing.TB) *node {
	n := &node{tb: tb, stateDir: tb.TempDir(), now: time.Date(2026, 1, 2, 4, 0, 0, 0, time.UTC)}
	n.restart()
	return n
}

// restart gives the old agent no chance to save.
func (n *node) restart() {
	totals, err := Open(Config{
		StateDir: n.stateDir,
		Links:    func() []Link { return n.links },
		Warn:     func(err error) { n.warnings = append(n.warnings, err) },
	})
	must(n.tb, err)
	totals.clock = func() time.Time { return n.now }
	n.totals = totals
}

func (n *node) start(namespace, workload string) Link {
	dir := n.tb.TempDir()
	link := Link{Pod: kube.Pod{UID: dir, Namespace: namespace, Name: "pod", Workload: workload}, Dir: dir}
	n.links = append(n.links, link)
	return link
}

func (n *node) end(link Link) {
	n.totals.Retire(link)
	n.links = slices.DeleteFunc(n.links, func(l Link) bool { return l == link })
}

func (n *node) write(link Link, series ...monitor.Series) {
	content, err := encodeCounts(monitor.Counts{Series: series})
	must(n.tb, err)
	n.writeText(link, string(content))
}

func (n *node) writeText(link Link, text string) {
	must(n.tb, os.WriteFile(filepath.Join(link.Dir, kube.CountsFile), []byte(text), 0o600))
}

func denials(host string, value uint64) monitor.Series {
	return monitor.Series{Family: "denials", Labels: [3]string{"not_allowed", "dns", host}, Value: value}
}

// scraped is the samples of a page: each line's name and labels, with its value.
type scraped struct {
	tb      testing.TB
	samples map[string]float64
}

// scrape fails the test if Prometheus would not take the page.
func (n *node) scrape() scraped {
	n.tb.Helper()
	reply := httptest.NewRecorder()
	n.totals.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if reply.Code != http.StatusOK {
		n.tb.Fatalf("the scrape failed: %s", reply.Body)
	}
	decoder := expfmt.SampleDecoder{
		Dec:  expfmt.NewDecoder(reply.Body, expfmt.NewFormat(expfmt.TypeTextPlain)),
		Opts: new(expfmt.DecodeOptions),
	}
	page := scraped{n.tb, make(map[string]float64)}
	for {
		var samples model.Vector
		err := decoder.Decode(&samples)
		if errors.Is(err, io.EOF) {
			return page
		}
		must(n.tb, err)
		for _, sample := range samples {
			if _, twice := page.samples[sample.Metric.String()]; twice {
				n.tb.Fatalf("%s is there twice", sample.Metric)
			}
			page.samples[sample.Metric.String()] = float64(sample.Value)
		}
	}
}

// sum adds up the samples that have all the parts in their name and labels.
func (s scraped) sum(parts ...string) (total float64, series int) {
	for name, value := range s.samples {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(name, part) }) {
			total += value
			series++
		}
	}
	return total, series
}

func (s scraped) want(want float64, parts ...string) {
	s.tb.Helper()
	if got, _ := s.sum(parts...); got != want {
		s.tb.Errorf("%v add up to %v, want %v", parts, got, want)
	}
}

func (s scraped) wantSeries(want int, parts ...string) {
	s.tb.Helper()
	if _, got := s.sum(parts...); got != want {
		s.tb.Errorf("%v has %d series, want %d", parts, got, want)
	}
}

const denied = "postern_denials_total"
