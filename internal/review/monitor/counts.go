package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/postern/postern/internal/sys/safetext"
)

// Counts is what has been counted up to one moment. It is part of stored formats.
type Counts struct {
	Series  []Series  `json:"series"`
	Connect Histogram `json:"connect"`
}

// Series is one counter with its labels.
type Series struct {
	Family string      `json:"family"`
	Labels labelValues `json:"labels"`
	Value  uint64      `json:"value"`
	// First is the time of the earliest event counted.
	First time.Time `json:"first"`
}

// Counts catches up with the records. Unlike a scrape it saves nothing, so after
// a crash the same counts come about again only if the records are still there.
func (m *Monitor) Counts() Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.poll()
	return m.state.snapshot().WithoutZeros()
}

// snapshot lists the series in the order of their families and labels.
func (s *state) snapshot() Counts {
	counts := Counts{Connect: s.Connect}
	for key, c := range s.counters {
		counts.Series = append(counts.Series, Series{key.family, key.labels, c.value, c.first})
	}
	slices.SortFunc(counts.Series, func(a, b Series) int {
		return cmp.Or(cmp.Compare(a.Family, b.Family), slices.Compare(a.Labels[:], b.Labels[:]))
	})
	return counts
}

// WithoutZeros removes, in place, the series that have counted nothing.
func (c Counts) WithoutZeros() Counts {
	c.Series = slices.DeleteFunc(c.Series, func(s Series) bool { return s.Value == 0 })
	return c
}

// Unreadable is the series that counts one thing that could not be read, for this problem.
func Unreadable(problem error) Series {
	return Series{Family: unreadable, Labels: labelValues{causeOf(problem)}, Value: 1}
}

// Same reports whether two series are one counter.
func (s Series) Same(as Series) bool { return s.Family == as.Family && s.Labels == as.Labels }

// Cleaned returns a series from an untrusted source with labels that a monitor
// could have given it. It is not known if its family is from a later release.
func (s Series) Cleaned() (clean Series, known bool) {
	family, known := allFamilies()[s.Family]
	var labels labelValues
	for i, l := range family.labels {
		labels[i] = other
		if l.values == nil && s.Labels[i] != "" {
			labels[i] = labelText(s.Labels[i])
		} else if slices.Contains(l.values, s.Labels[i]) {
			labels[i] = s.Labels[i]
		}
	}
	s.Labels = labels
	return s, known
}

// Unnamed returns the series with "other" for each label that the task chooses.
// There are only a few hundred such series.
func (s Series) Unnamed() Series {
	s.Labels = allFamilies()[s.Family].unnamed(s.Labels)
	return s
}

// IsNamed reports whether the series has a label value that the task chose.
func (s Series) IsNamed() bool { return !s.Same(s.Unnamed()) }

func labelText(text string) string { return safetext.Clip(safetext.Escape(text), maxValueLen) }
