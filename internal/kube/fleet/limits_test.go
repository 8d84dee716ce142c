package fleet

import (
	"crypto/rand"
	"fmt"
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
