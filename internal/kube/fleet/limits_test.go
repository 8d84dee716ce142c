package fleet

import (
	"crypto/rand"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/review/monitor"
)

// run counts a whole pod without files, and without the wait for the disk.
func (n *node) run(namespace, workload string, series ...monitor.Series) {
	content, err := encodeCounts(monitor.Counts{Series: series})
	must(n.tb, err)
	n.totals.ledger.setTime(n.now)
	must(n.tb, n.totals.ledger.count(kube.Pod{UID: rand.Text(), Namespace: namespace, Workload: workload}, content))
}

func hosts(count int) []monitor.Series {
	var series []monitor.Series
	for i := range count {
		series = append(series, denials(fmt.Sprint(i, ".test"), 1))
	}
	return series
}

func TestAFloodOfNamesStaysInItsNamespaceAndIsCountedInFull(t *testing.T) {
	n := newNode(t)
	for i := range 2 * maxWorkloads {
		n.run("loud", fmt.Sprint("job/", i), hosts(2*maxNamed)...)
	}
	n.run("quiet", "job/a", denials("bad.test", 1))
	page := n.scrape()
	page.want(2*maxWorkloads*2*maxNamed, denied, `namespace="loud"`)
	page.wantSeries(maxNamespaceSeries+1, denied, `namespace="loud"`)
	page.wantSeries(maxWorkloads, "runs_active", `namespace="loud"`)
	page.wantSeries(maxNamed+1, denied, `workload="job/0"`)
	page.want(maxNamed, denied, `workload="job/0"`, `host="other"`)
	page.want(1, denied, `namespace="quiet"`, `workload="job/a"`, `host="bad.test"`)
}

func TestOnlyIdleWorkloadsGiveWay(t *testing.T) {
	n := newNode(t)
	n.write(n.start("ci", "deployment/live"), denials("bad.test", 1))
	n.scrape()
	for i := range maxWorkloads - 1 {
		n.now = n.now.Add(time.Second)
		n.run("ci", fmt.Sprint("job/", i), denials("bad.test", 1))
	}
	n.now = n.now.Add(time.Second)
	n.run("ci", "job/early", denials("bad.test", 1))
	n.scrape().want(1, denied, `workload="(other)"`, `host="bad.test"`)

	n.now = n.now.Add(2 * yieldAfter)
	n.restart()
	n.run("ci", "job/late", denials("bad.test", 1))
	page := n.scrape()
	for _, kept := range []string{"deployment/live", "job/late", "job/1", overflow} {
		page.want(1, denied, `workload="`+kept+`"`)
	}
	page.wantSeries(0, `workload="job/0"`)
}

func TestIdleNamesGiveWay(t *testing.T) {
	for limit, workloads := range map[string]int{"of the workload": 1, "of the namespace": maxNamespaceSeries / maxNamed} {
		t.Run(limit, func(t *testing.T) {
			n := newNode(t)
			for i := range workloads {
				n.write(n.start("web", fmt.Sprint("deployment/", i)), hosts(maxNamed)...)
			}
			n.scrape()
			newcomer := "deployment/0"
			if workloads > 1 {
				newcomer = "job/new"
			}
			n.now = n.now.Add(yieldAfter)
			n.run("web", "deployment/0", denials("0.test", 1))
			n.run("web", newcomer, denials("early.test", 1))
			n.now = n.now.Add(time.Second)
			n.run("web", newcomer, denials("late.test", 1))
			page := n.scrape()
			page.want(1, denied, `host="other"`)
			page.want(1, denied, `host="late.test"`, `workload="`+newcomer+`"`)
			page.want(2, denied, `host="0.test"`, `workload="deployment/0"`)
			page.wantSeries(0, `host="1.test"`)
		})
	}
}

func TestNamespacesAreBounded(t *testing.T) {
	n := newNode(t)
	for i := range maxNamespaces + 5 {
		n.run(fmt.Sprint("team", i), "job/a", denials("bad.test", 1))
	}
	page := n.scrape()
	page.wantSeries(maxNamespaces+1, denied)
	page.want(5, denied, `namespace="(other)"`)
	n.now = n.now.Add(2 * yieldAfter)
	n.run("late", "job/a", denials("bad.test", 1))
	n.scrape().want(1, denied, `namespace="late"`)
}

func TestWhatIsIdleForAWeekEnds(t *testing.T) {
	n := newNode(t)
	n.write(n.start("web", "deployment/live"), denials("old.test", 1), denials("other", 1))
	n.run("ci", "job/old", denials("bad.test", 1))
	n.scrape().want(3, denied)
	n.now = n.now.Add(expireAfter + time.Hour)
	n.scrape()
	page := n.scrape()
	page.want(1, denied)
	page.wantSeries(0, `namespace="ci"`)
}

func TestEndedPodsAreForgotten(t *testing.T) {
	n := newNode(t)
	n.write(n.start("ci", "job/a"), denials("bad.test", 1))
	for range 2 * maxGone {
		n.run("ci", "job/a", denials("bad.test", 1))
	}
	for _, remembered := range []int{maxGone + 1, 1} {
		n.scrape().want(2*maxGone+1, denied)
		if got := len(n.totals.ledger.Pods); got != remembered {
			t.Errorf("%d pods are remembered, want %d", got, remembered)
		}
		n.now = n.now.Add(2 * forgetAfter)
	}
}

func TestAPodCannotGrowItsCursorWithoutEnd(t *testing.T) {
	n := newNode(t)
	link := n.start("ci", "job/a")
	n.write(link, hosts(maxPodSeries)...)
	n.scrape()
	n.write(link, denials("one-more.test", 1), denials("0.test", 2))
	page := n.scrape()
	page.want(maxPodSeries+1, denied)
	page.want(1, "unreadable_records_total")
}

// The dashboards and alerts subtract an earlier sample of the same series.
func TestAWorkloadThatReturnsHasNewSeries(t *testing.T) {
	n := newNode(t)
	n.run("ci", "cronjob/nightly", denials("bad.test", 5))
	old := fmt.Sprintf(`since="%d"`, n.now.Unix())
	n.now = n.now.Add(time.Minute)
	n.run("ci", "cronjob/nightly", denials("bad.test", 5))
	n.scrape().want(10, denied, old)
	n.restart()
	n.scrape().want(10, denied, old)

	n.now = n.now.Add(2 * yieldAfter)
	for i := range maxWorkloads {
		n.run("ci", fmt.Sprint("job/", i), denials("bad.test", 1))
	}
	n.now = n.now.Add(2 * yieldAfter)
	n.run("ci", "cronjob/nightly", denials("bad.test", 5))
	page := n.scrape()
	page.wantSeries(0, old)
	page.want(5, denied, `workload="cronjob/nightly"`)
}

func TestCostlyFilesDelayOnlyThemselves(t *testing.T) {
	n := newNode(t)
	const costlyPods = 6
	for range costlyPods {
		n.start("costly", "job/a")
	}
	honest := n.start("honest", "job/a")
	n.totals.ledger.begin(n.now, n.links)
	// Each costly file takes half a round, whenever it has changed.
	var charged uint64
	n.totals.clock = func() time.Time {
		for _, w := range n.totals.ledger.Namespaces["costly"].Workloads {
			for _, counted := range w.Series {
				if counted.Value > charged {
					n.now = n.now.Add(readingTime / 2)
					charged = counted.Value
				}
			}
		}
		return n.now
	}
	const rounds = 12
	for round := uint64(1); round <= rounds; round++ {
		for _, link := range n.links {
			n.write(link, denials("bad.test", round))
		}
		n.now = n.now.Add(roundInterval)
		began := n.now
		page := n.scrape()
		if took := n.now.Sub(began); took > readingTime {
			t.Errorf("round %d took %v", round, took)
		}
		if round > costlyPods/2 { // each has had its first turn
			page.want(float64(round), denied, `namespace="honest"`)
		}
	}
	n.end(honest)
	for range costlyPods / 2 {
		n.scrape()
	}
	n.scrape().want(costlyPods*rounds, denied, `namespace="costly"`)
}

func TestEndedPodsKeepTheStateSmall(t *testing.T) {
	n := newNode(t)
	n.run("honest", "job/a", denials("bad.test", 1))
	n.scrape()
	n.now = n.now.Add(time.Second)
	const size = maxPodSeries - 1
	for range 2 * maxGoneMarks / size {
		n.run("loud", "job/a", hosts(size)...)
	}
	n.scrape()
	marks := 0
	for _, c := range n.totals.ledger.Pods {
		marks += len(c.Marks)
	}
	if want := maxGoneMarks/size*size + 1; marks != want {
		t.Errorf("%d series of ended pods are remembered, want %d", marks, want)
	}
}

func TestAFileOfEmptySeriesTakesLittleMemory(t *testing.T) {
	content := []byte(`{"v":1,"series":[{}` + strings.Repeat(",{}", maxCountsSize/4) + `]}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	counts, err := decodeCounts(content)
	runtime.ReadMemStats(&after)
	must(t, err)
	if taken := after.TotalAlloc - before.TotalAlloc; taken > 8*maxCountsSize || len(counts.Series) > 0 {
		t.Errorf("%d series took %d bytes", len(counts.Series), taken)
	}
}
