package monitor

import (
	"cmp"
	"maps"
	"net/http"
	"runtime"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// Page holds the metrics of one scrape. Prometheus's expfmt encodes them. Its
// client_golang would also put them together, but takes about 1 ms to initialise,
// in each of the three processes of a run.
type Page struct {
	families map[string]*dto.MetricFamily
}

// NewPage returns a page that has only the build info.
func NewPage(version string) *Page {
	p := &Page{families: make(map[string]*dto.MetricFamily)}
	build := map[string]string{"goversion": runtime.Version(), "version": version}
	p.addGauge("build_info", "The monitor's version; always 1.", 1, labelPairs(build))
	return p
}

// AddActiveRuns adds the gauge of runs, with these labels.
func (p *Page) AddActiveRuns(active int, labels map[string]string) {
	p.addGauge("runs_active", "Runs under way.", float64(active), labelPairs(labels))
}

// AddConnectTimes adds the histogram, with these labels.
func (p *Page) AddConnectTimes(connect Histogram, labels map[string]string) {
	histogram := &dto.Metric{Label: labelPairs(labels), Histogram: connect.encode()}
	p.add("upstream_connect_seconds", "Time taken to connect to an allowed host.", dto.MetricType_HISTOGRAM, histogram)
}

// AddCounter adds a counter, with the common labels besides its own, and the time of
// its first event. By that time a query tells a new series, all of whose value is
// news, from an old one that Prometheus has merely not seen before.
func (p *Page) AddCounter(series Series, common map[string]string) {
	family, known := allFamilies()[series.Family]
	if !known {
		return // a later release has counted it
	}
	labels := make(map[string]string)
	maps.Copy(labels, common)
	for i, label := range family.labels {
		labels[label.name] = series.Labels[i]
	}
	pairs := labelPairs(labels)
	total := &dto.Metric{Label: pairs, Counter: &dto.Counter{Value: new(float64(series.Value))}}
	p.add(series.Family+"_total", family.help, dto.MetricType_COUNTER, total)
	if series.Value > 0 {
		help := "Time of the first event in postern_" + series.Family + "_total."
		p.addGauge(series.Family+"_first_timestamp_seconds", help, float64(series.First.Unix()), pairs)
	}
}

func (p *Page) addGauge(name, help string, value float64, labels []*dto.LabelPair) {
	p.add(name, help, dto.MetricType_GAUGE, &dto.Metric{Label: labels, Gauge: &dto.Gauge{Value: &value}})
}

func (p *Page) add(name, help string, kind dto.MetricType, metric *dto.Metric) {
	if p.families[name] == nil {
		p.families[name] = &dto.MetricFamily{Name: new("postern_" + name), Help: &help, Type: &kind}
	}
	p.families[name].Metric = append(p.families[name].Metric, metric)
}

// ServeHTTP answers in the format that the scraper asks for. The metrics come in
// the order of their names, and then of their labels' values.
func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	format := expfmt.NegotiateAccept(r.Header, expfmt.DefaultAcceptedFormats()...)
	w.Header().Set("Content-Type", string(format))
	encoder := expfmt.NewEncoder(w, format)
	for _, name := range slices.Sorted(maps.Keys(p.families)) {
		family := p.families[name]
		slices.SortFunc(family.Metric, func(a, b *dto.Metric) int { return slices.CompareFunc(a.Label, b.Label, compareValues) })
		if encoder.Encode(family) != nil {
			panic(http.ErrAbortHandler) // the scraper must not take a part for the whole
		}
	}
}

func compareValues(a, b *dto.LabelPair) int { return cmp.Compare(a.GetValue(), b.GetValue()) }

// labelPairs lists labels in the order of their names.
func labelPairs(labels map[string]string) []*dto.LabelPair {
	var pairs []*dto.LabelPair
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, &dto.LabelPair{Name: &name, Value: new(labels[name])})
	}
	return pairs
}

func (h Histogram) encode() *dto.Histogram {
	encoded := &dto.Histogram{SampleCount: new(h.Count), SampleSum: new(float64(h.Micros) / 1e6)}
	for i, bound := range connectBounds {
		encoded.Bucket = append(encoded.Bucket, &dto.Bucket{UpperBound: &bound, CumulativeCount: new(h.Buckets[i])})
	}
	return encoded
}
