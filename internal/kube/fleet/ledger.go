package fleet

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/review/monitor"
	"github.com/postern/postern/internal/sys/safetext"
)

const (
	// forgetAfter is how long a pod may take to return without being counted again.
	// It returns with its old counts after a reboot, or if the agent dies while it retires the pod.
	forgetAfter = time.Hour
	// maxGone bounds the pods that are remembered for that, and maxGoneMarks their series, which every save writes.
	maxGone      = 500
	maxGoneMarks = 25_000
	// unnamedWorkload is the workload of a pod that names none.
	unnamedWorkload = "(none)"
	maxWorkloadLen  = 128
)

// ledger is the agent's state: the totals, and how much of each pod's counts they
// hold. The two are saved together, so after a crash nothing is counted twice.
type ledger struct {
	V          int                   `json:"v"`
	Namespaces map[string]*namespace `json:"namespaces"`
	// Pods is keyed by UID.
	Pods map[string]*cursor `json:"pods"`

	now time.Time // when the current round began
	// dirty is set by what must be saved before a scrape sees it.
	dirty bool
}

func newLedger() *ledger {
	return &ledger{V: formatVersion, Namespaces: make(map[string]*namespace), Pods: make(map[string]*cursor)}
}

func decodeLedger(content []byte) (*ledger, error) {
	l := new(ledger)
	if err := decode(content, l); err != nil {
		return nil, err
	}
	if !l.isWhole() {
		return nil, errors.New("a part of it is missing")
	}
	return l, nil
}

func (l *ledger) isWhole() bool {
	for _, n := range l.Namespaces {
		if n == nil || n.Workloads == nil || slices.Contains(slices.Collect(maps.Values(n.Workloads)), nil) {
			return false
		}
	}
	return l.Namespaces != nil && l.Pods != nil && !slices.Contains(slices.Collect(maps.Values(l.Pods)), nil)
}

// setTime counts each workload that had a pod as used until now, so that it keeps its place.
func (l *ledger) setTime(now time.Time) {
	l.now = now
	for _, n := range l.Namespaces {
		for _, w := range n.Workloads {
			if w.Pods > 0 {
				w.Used = now
			}
		}
	}
}

// begin starts a round with the pods that are on the node now.
func (l *ledger) begin(now time.Time, links []Link) {
	l.setTime(now)
	for _, n := range l.Namespaces {
		for _, w := range n.Workloads {
			w.Pods = 0
		}
	}
	present := make(map[string]bool)
	for _, link := range links {
		present[link.Pod.UID] = true
		_, w := l.placeOf(link.Pod)
		w.Pods++
	}
	for name, n := range l.Namespaces {
		n.expire(now)
		if len(n.Workloads) == 0 {
			delete(l.Namespaces, name)
		}
	}
	l.forgetMissing(present)
}

func (l *ledger) forgetMissing(present map[string]bool) {
	var gone []string
	for uid, c := range l.Pods {
		if present[uid] {
			c.Gone = time.Time{}
			continue
		}
		if c.Gone.IsZero() {
			c.Gone = l.now
		}
		gone = append(gone, uid)
	}
	slices.SortFunc(gone, func(a, b string) int { return l.Pods[b].Gone.Compare(l.Pods[a].Gone) })
	marks := 0
	for i, uid := range gone {
		c := l.Pods[uid]
		if i >= maxGone || marks+len(c.Marks) > maxGoneMarks || l.now.Sub(c.Gone) > forgetAfter {
			delete(l.Pods, uid)
			continue
		}
		marks += len(c.Marks)
	}
}

// placeOf returns where a pod's counts go.
func (l *ledger) placeOf(pod kube.Pod) (*namespace, *workload) {
	name := pod.Namespace
	if l.Namespaces[name] == nil && len(l.Namespaces) >= maxNamespaces && !yieldOne(l.Namespaces, l.now) {
		name = overflow
	}
	if l.Namespaces[name] == nil {
		l.Namespaces[name] = &namespace{Workloads: make(map[string]*workload)}
	}
	n := l.Namespaces[name]
	workload := safetext.Clip(safetext.Escape(pod.Workload), maxWorkloadLen)
	return n, n.workload(cmp.Or(workload, unnamedWorkload), l.now)
}

func (l *ledger) cursorOf(pod kube.Pod) *cursor {
	if l.Pods[pod.UID] == nil {
		l.Pods[pod.UID] = new(cursor)
	}
	return l.Pods[pod.UID]
}

// count adds what is new in the content of a pod's counts file.
func (l *ledger) count(pod kube.Pod, content []byte) error {
	c := l.cursorOf(pod)
	hash := sha256.Sum256(content)
	if hash == c.read {
		return nil
	}
	c.read = hash
	counts, err := decodeCounts(content)
	if err != nil {
		return err
	}
	gained, err := c.advance(counts)
	l.add(pod, gained)
	return err
}

// countProblem counts a pod's first problem, and reports whether this is it.
func (l *ledger) countProblem(pod kube.Pod, problem error) (first bool) {
	c := l.cursorOf(pod)
	if c.Reported {
		return false
	}
	c.Reported = true
	l.add(pod, monitor.Counts{Series: []monitor.Series{monitor.Unreadable(problem)}})
	return true
}

func (l *ledger) add(pod kube.Pod, gained monitor.Counts) {
	if len(gained.Series) == 0 && gained.Connect == (monitor.Histogram{}) {
		return
	}
	l.dirty = true
	n, w := l.placeOf(pod)
	n.Connect = n.Connect.Combine(gained.Connect, sum)
	for _, series := range gained.Series {
		if clean, known := series.Cleaned(); known {
			n.add(w, clean, l.now)
		}
	}
}

func (l *ledger) page(version string) *monitor.Page {
	page := monitor.NewPage(version)
	for namespaceName, n := range l.Namespaces {
		page.AddConnectTimes(n.Connect, map[string]string{"namespace": namespaceName})
		for workloadName, w := range n.Workloads {
			labels := map[string]string{"namespace": namespaceName, "workload": workloadName}
			page.AddActiveRuns(w.Pods, labels)
			for _, t := range w.Series {
				// A counter that was dropped and begins anew must be another series to Prometheus.
				// Otherwise panels and alerts would miss its events until it had passed its old value.
				labels["since"] = strconv.FormatInt(t.First.Unix(), 10)
				page.AddCounter(t.Series, labels)
			}
		}
	}
	return page
}
