package monitor

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// The metrics are put together here and encoded by Prometheus's expfmt. Its
// client_golang would do both, but takes about 1 ms to initialise, in each of
// the three processes of a run.

// collect catches up with the records and returns the metrics. It saves them
// first, so that no restart can show a counter below a value once scraped,
// which Prometheus would take for a reset and count again.
func (m *Monitor) collect() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.poll()
	err := m.state.save(m.config.StateFile)
	if err != nil && !m.saveFailed {
		m.config.Warn(err)
	}
	m.saveFailed = err != nil
	if m.saveFailed {
		return nil, err
	}
	p := make(page)
	p.addCounters(m.state)
	p.add("upstream_connect_seconds", "Time taken to connect to an allowed host.", dto.MetricType_HISTOGRAM, m.state.Connect.metric())
	p.addGauge("runs_active", "Runs under way.", float64(m.activeRuns()), nil)
	build := []*dto.LabelPair{labelPair("goversion", runtime.Version()), labelPair("version", m.config.Version)}
	p.addGauge("build_info", "The monitor's version; always 1.", 1, build)
	return p.sorted(), nil
}

// page holds the metrics of one scrape, by name.
type page map[string]*dto.MetricFamily

func (p page) add(name, help string, kind dto.MetricType, metric *dto.Metric) {
	if p[name] == nil {
		p[name] = &dto.MetricFamily{Name: new("postern_" + name), Help: &help, Type: &kind}
	}
	p[name].Metric = append(p[name].Metric, metric)
}

func (p page) addGauge(name, help string, value float64, labels []*dto.LabelPair) {
	p.add(name, help, dto.MetricType_GAUGE, &dto.Metric{Label: labels, Gauge: &dto.Gauge{Value: &value}})
}

// addCounters adds each counter with the time of its first event. By that
// time a query tells a new series, all of whose value is news, from an old one
// that Prometheus has merely not seen before.
func (p page) addCounters(s *state) {
	for key, c := range s.counters {
		family := s.families[key.family]
		var labels []*dto.LabelPair
		for i, label := range family.labels {
			labels = append(labels, labelPair(label.name, key.labels[i]))
		}
		slices.SortFunc(labels, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
		total := &dto.Metric{Label: labels, Counter: &dto.Counter{Value: new(float64(c.value))}}
		p.add(key.family+"_total", family.help, dto.MetricType_COUNTER, total)
		if c.value > 0 {
			help := "Time of the first event in postern_" + key.family + "_total."
			p.addGauge(key.family+"_first_timestamp_seconds", help, float64(c.first.Unix()), labels)
		}
	}
}

// sorted puts the metrics in the order of their names, and then of their labels' values.
func (p page) sorted() []*dto.MetricFamily {
	var families []*dto.MetricFamily
	for _, name := range slices.Sorted(maps.Keys(p)) {
		slices.SortFunc(p[name].Metric, func(a, b *dto.Metric) int { return slices.CompareFunc(a.Label, b.Label, compareValues) })
		families = append(families, p[name])
	}
	return families
}

func compareValues(a, b *dto.LabelPair) int { return cmp.Compare(a.GetValue(), b.GetValue()) }

func labelPair(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

func (h histogram) metric() *dto.Metric {
	encoded := &dto.Histogram{SampleCount: new(h.Count), SampleSum: new(float64(h.Micros) / 1e6)}
	for i, bound := range connectBounds {
		encoded.Bucket = append(encoded.Bucket, &dto.Bucket{UpperBound: &bound, CumulativeCount: new(h.Buckets[i])})
	}
	return &dto.Metric{Histogram: encoded}
}
