package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/postern/postern/internal/review/monitor"
)

// Each namespace has limits of its own, so that no tenant can crowd out another.
// What does not fit is still counted, under fewer labels.
const (
	maxNamespaces      = 100
	maxWorkloads       = 50
	maxNamespaceSeries = 1000
	// overflow is the namespace or the workload of what gets none of its own. No real one has this name.
	overflow = "(other)"
	// What has been idle for yieldAfter gives up its place when another needs it.
	// By then Prometheus has its last value.
	yieldAfter = time.Hour
	// What has been idle for expireAfter is dropped in any case.
	expireAfter = 7 * 24 * time.Hour
)

// namespace holds the totals of its workloads.
type namespace struct {
	Workloads map[string]*workload `json:"workloads"`
	// Connect is not kept for each workload: it would double a Job's series, and a short Job's would have no rate.
	Connect monitor.Histogram `json:"connect,omitzero"`
}

// workload holds the totals of those of its pods that have run on this node.
type workload struct {
	Series []total `json:"series"`
	// Used is when it last had a pod or a count.
	Used time.Time `json:"used"`
	// Pods is how many it had in the last round.
	Pods int `json:"pods,omitempty"`
}

// total is one series of a workload. Its First is when the agent first counted
// it, so that counts which arrive late are still news to the dashboards.
type total struct {
	monitor.Series
	Used time.Time `json:"used"`
}

// workload returns the totals that stand for a name, and marks them as used.
func (n *namespace) workload(name string, now time.Time) *workload {
	if n.Workloads[name] == nil && name != overflow && len(n.Workloads) >= maxWorkloads && !yieldOne(n.Workloads, now) {
		name = overflow
	}
	if n.Workloads[name] == nil {
		n.Workloads[name] = new(workload)
	}
	n.Workloads[name].Used = now
	return n.Workloads[name]
}

// add counts a clean series for w, which is one of the namespace's workloads.
func (n *namespace) add(w *workload, series monitor.Series, now time.Time) {
	if w.find(series) == nil && series.IsNamed() && !w.makeRoom(series.Family, now) {
		series = series.Unnamed()
	}
	if w.find(series) == nil && !n.makeRoom(now) {
		w = n.workload(overflow, now)
		series = series.Unnamed()
	}
	w.add(series, now)
}

// makeRoom reports whether there is room for one more series.
func (n *namespace) makeRoom(now time.Time) bool {
	for n.size() >= maxNamespaceSeries {
		if !yieldOne(n.Workloads, now) {
			n.dropNames(now.Add(-yieldAfter))
			break
		}
	}
	return n.size() < maxNamespaceSeries
}

func (n *namespace) size() int {
	size := 0
	for _, w := range n.Workloads {
		size += len(w.Series)
	}
	return size
}

func (n *namespace) lastUse() time.Time {
	var last time.Time
	for _, w := range n.Workloads {
		if w.Used.After(last) {
			last = w.Used
		}
	}
	return last
}

// expire drops idle workloads, and idle names from the rest.
func (n *namespace) expire(now time.Time) {
	maps.DeleteFunc(n.Workloads, func(_ string, w *workload) bool { return now.Sub(w.Used) > expireAfter })
	n.dropNames(now.Add(-expireAfter))
}

func (n *namespace) dropNames(usedBefore time.Time) {
	for _, w := range n.Workloads {
		w.dropNames(usedBefore)
	}
}

// yieldOne drops the entry that has been idle longest, if that is long enough.
// Its series end: adding them to the overflow would look like new denials.
func yieldOne[T interface{ lastUse() time.Time }](entries map[string]T, now time.Time) bool {
	var idlest string
	found := false
	oldest := now.Add(-yieldAfter)
	for name, entry := range entries {
		if used := entry.lastUse(); used.Before(oldest) {
			idlest, oldest, found = name, used, true
		}
	}
	if found {
		delete(entries, idlest)
	}
	return found
}

func (w *workload) lastUse() time.Time { return w.Used }

func (w *workload) find(series monitor.Series) *total {
	for i := range w.Series {
		if w.Series[i].Same(series) {
			return &w.Series[i]
		}
	}
	return nil
}

// makeRoom reports whether a family has room for one more series with a name from the task.
func (w *workload) makeRoom(family string, now time.Time) bool {
	if w.named(family) >= maxNamed {
		w.dropNames(now.Add(-yieldAfter))
	}
	return w.named(family) < maxNamed
}

func (w *workload) dropNames(usedBefore time.Time) {
	w.Series = slices.DeleteFunc(w.Series, func(t total) bool { return t.Used.Before(usedBefore) && t.IsNamed() })
}

func (w *workload) named(family string) int {
	named := 0
	for _, t := range w.Series {
		if t.Family == family && t.IsNamed() {
			named++
		}
	}
	return named
}

func (w *workload) add(series monitor.Series, now time.Time) {
	t := w.find(series)
	if t == nil {
		series.First = now
		w.Series = append(w.Series, total{Series: series, Used: now})
		return
	}
	t.Value = sum(t.Value, series.Value)
	t.Used = now
}
