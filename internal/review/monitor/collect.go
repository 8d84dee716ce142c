package monitor

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
)

// Describe is part of prometheus.Collector. It describes nothing, since
// collecting in order to describe would read the records.
func (m *Monitor) Describe(chan<- *prometheus.Desc) {}

// Collect catches up with the records and sends the metrics. It saves them
// first, so that no restart can show a counter below a value once scraped,
// which Prometheus would take for a reset and count again.
func (m *Monitor) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.poll()
	err := m.state.save(m.config.StateFile)
	if err != nil && !m.saveFailed {
		m.config.Warn(err)
	}
	if m.saveFailed = err != nil; m.saveFailed {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	m.state.collectCounters(out)

	buckets := make(map[float64]uint64)
	for i, bound := range connectBounds {
		buckets[bound] = m.state.Connect.Buckets[i]
	}
	out <- prometheus.MustNewConstHistogram(describe("upstream_connect_seconds", "Time taken to connect to an allowed host."),
		m.state.Connect.Count, float64(m.state.Connect.Micros)/1e6, buckets)
	out <- prometheus.MustNewConstMetric(describe("runs_active", "Runs under way."), prometheus.GaugeValue, float64(m.activeRuns()))
	out <- prometheus.MustNewConstMetric(describe("build_info", "The monitor's version; always 1.", "version", "goversion"),
		prometheus.GaugeValue, 1, m.config.Version, runtime.Version())
}

// collectCounters sends each counter with the time of its first event. By that
// time a query tells a new series, all of whose value is news, from an old one
// that Prometheus has merely not seen before.
func (s *state) collectCounters(out chan<- prometheus.Metric) {
	totals, firsts := make(map[string]*prometheus.Desc), make(map[string]*prometheus.Desc)
	for name, f := range s.families {
		var labels []string
		for _, l := range f.labels {
			labels = append(labels, l.name)
		}
		totals[name] = describe(name+"_total", f.help, labels...)
		firsts[name] = describe(name+"_first_timestamp_seconds", "Time of the first event in postern_"+name+"_total.", labels...)
	}
	for key, c := range s.counters {
		values := key.labels[:len(s.families[key.family].labels)]
		out <- prometheus.MustNewConstMetric(totals[key.family], prometheus.CounterValue, float64(c.value), values...)
		if c.value > 0 {
			out <- prometheus.MustNewConstMetric(firsts[key.family], prometheus.GaugeValue, float64(c.first.Unix()), values...)
		}
	}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("postern_"+name, help, labels, nil)
}
