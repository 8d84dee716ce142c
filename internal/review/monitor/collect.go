package monitor

import (
	"errors"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/postern/postern/internal/sys/cure"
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
	m.saveFailed = err != nil
	if m.saveFailed {
		explained := errors.New(cure.Explain(err)) // the scraper gets only the text
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(explained), explained)
		return
	}
	m.state.collectCounters(out)
	out <- m.state.Connect.metric(describe("upstream_connect_seconds", "Time taken to connect to an allowed host."))

	active := describe("runs_active", "Runs under way.")
	out <- prometheus.MustNewConstMetric(active, prometheus.GaugeValue, float64(m.activeRuns()))
	build := describe("build_info", "The monitor's version; always 1.", "version", "goversion")
	out <- prometheus.MustNewConstMetric(build, prometheus.GaugeValue, 1, m.config.Version, runtime.Version())
}

func (h histogram) metric(desc *prometheus.Desc) prometheus.Metric {
	buckets := make(map[float64]uint64)
	for i, bound := range connectBounds {
		buckets[bound] = h.Buckets[i]
	}
	return prometheus.MustNewConstHistogram(desc, h.Count, float64(h.Micros)/1e6, buckets)
}

// collectCounters sends each counter with the time of its first event. By that
// time a query tells a new series, all of whose value is news, from an old one
// that Prometheus has merely not seen before.
func (s *state) collectCounters(out chan<- prometheus.Metric) {
	totals := make(map[string]*prometheus.Desc)
	firsts := make(map[string]*prometheus.Desc)
	for name, f := range s.families {
		var labels []string
		for _, l := range f.labels {
			labels = append(labels, l.name)
		}
		totals[name] = describe(name+"_total", f.help, labels...)
		help := "Time of the first event in postern_" + name + "_total."
		firsts[name] = describe(name+"_first_timestamp_seconds", help, labels...)
	}
	for key, c := range s.counters {
		values := key.labels[:len(s.families[key.family].labels)]
		out <- prometheus.MustNewConstMetric(totals[key.family], prometheus.CounterValue, float64(c.value), values...)
		if c.value > 0 {
			first := float64(c.first.Unix())
			out <- prometheus.MustNewConstMetric(firsts[key.family], prometheus.GaugeValue, first, values...)
		}
	}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("postern_"+name, help, labels, nil)
}
