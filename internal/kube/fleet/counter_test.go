package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/record"
)

func newPodConfig(t *testing.T, link Link) PodConfig {
	return PodConfig{Records: t.TempDir(), StateDir: t.TempDir(), LinkDir: link.Dir, Warn: func(err error) { t.Error(err) }}
}

func startRecord(t *testing.T, config PodConfig, id string) *record.Writer {
	writer, err := record.Create(filepath.Join(config.Records, id), record.Run{ID: id, Started: record.Now()})
	must(t, err)
	return writer
}

func finish(t *testing.T, writer *record.Writer) {
	_, err := writer.Finish(0, nil)
	must(t, err)
}

func denial(host string) event.Event {
	return event.Event{
		Time: record.Now(), Verdict: event.Deny, Proto: event.DNS, Reason: event.NotAllowed, Host: host,
		Amounts: event.Amounts{Count: 1},
	}
}

func TestARestartedGatewayMakesUpForTheKilledOne(t *testing.T) {
	n := newNode(t)
	link := n.start("ci", "job/a")
	config := newPodConfig(t, link)
	first := startRecord(t, config, "first")
	killed := &Counter{config: config}
	must(t, killed.update())
	stateAtKill := t.TempDir()
	must(t, os.CopyFS(stateAtKill, os.DirFS(config.StateDir)))
	first.Emit(denial("seen.test"))
	must(t, killed.update())
	n.scrape().want(1, denied)
	first.Emit(denial("unseen.test"))
	finish(t, first)

	config.StateDir = stateAtKill
	second := startRecord(t, config, "second")
	counter := StartCounting(config)
	for range 3 {
		second.Emit(denial("seen.test"))
	}
	finish(t, second)
	counter.Stop()
	n.end(link)
	page := n.scrape()
	page.want(4, denied, `host="seen.test"`)
	page.want(1, denied, `host="unseen.test"`)
	page.want(2, "runs_total")
	page.want(0, "runs_active")
	must(t, killed.monitor.Close())
}

func TestCountsArriveWhileThePodRuns(t *testing.T) {
	n := newNode(t)
	config := newPodConfig(t, n.start("ci", "job/a"))
	writer := startRecord(t, config, "only")
	defer StartCounting(config).Stop()
	defer finish(t, writer)
	for i := range 2 {
		writer.Emit(denial(fmt.Sprint(i, ".test")))
		deadline := time.Now().Add(time.Minute)
		for got := 0; got <= i; _, got = n.scrape().sum(denied) {
			if time.Now().After(deadline) {
				t.Fatalf("denial %d did not arrive", i)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// If a task could make the file too large for the agent, it could hide its denials.
func TestNoTaskCanOutgrowTheFile(t *testing.T) {
	n := newNode(t)
	link := n.start("ci", "job/a")
	config := newPodConfig(t, link)
	const starts, names = 5, 30
	reasons := []event.Reason{event.Model, event.HostedTool, event.Budget, event.Credential}
	for start := range starts {
		writer := startRecord(t, config, fmt.Sprint(start))
		for i := range names {
			name := fmt.Sprint(start, "-", i, strings.Repeat(`"<\`, 100))
			for _, reason := range reasons {
				e := denial(name)
				e.Reason, e.Model, e.Tool, e.Process.Exe = reason, name, name, name
				e.Tokens = event.Tokens{Input: 1, Output: 1, CacheRead: 1, CacheWrite: 1}
				writer.Emit(e)
			}
		}
		finish(t, writer)
	}
	StartCounting(config).Stop()
	info, err := os.Stat(filepath.Join(link.Dir, kube.CountsFile))
	must(t, err)
	if info.Size() > maxCountsSize/2 {
		t.Errorf("the file has %d bytes, which leaves little to spare", info.Size())
	}
	page := n.scrape()
	page.want(float64(starts*names*len(reasons)), denied)
	page.wantSeries(maxNamed+len(reasons), denied)
	page.wantSeries(0, "unreadable")
}

func TestAGatewayWarnsOnceAndKeepsTrying(t *testing.T) {
	n := newNode(t)
	link := n.start("ci", "job/a")
	config := newPodConfig(t, link)
	var warnings []error
	config.Warn = func(err error) { warnings = append(warnings, err) }
	finish(t, startRecord(t, config, "only"))
	must(t, os.Remove(link.Dir))
	c := &Counter{config: config}
	c.report(c.update())
	c.report(c.update())
	must(t, os.Mkdir(link.Dir, 0o700))
	c.report(c.update())
	must(t, c.monitor.Close())
	n.scrape().want(1, "runs_total")
	if len(warnings) != 1 {
		t.Errorf("warnings: %v", warnings)
	}
}
