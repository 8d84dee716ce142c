package monitor

// connectBounds are the upper bounds of the connect-time buckets, in seconds.
// The stored formats depend on them.
var connectBounds = [...]float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}

// Histogram holds the times taken to connect.
type Histogram struct {
	// Buckets are cumulative.
	Buckets [len(connectBounds)]uint64 `json:"buckets"`
	Count   uint64                     `json:"count"`
	Micros  uint64                     `json:"sum_us"`
}

// observe files dials under their mean time, which is all that a folded line tells.
func (h *Histogram) observe(dials, micros uint64) {
	if dials == 0 {
		return
	}
	h.Count += dials
	h.Micros += micros
	mean := float64(micros) / float64(dials) / 1e6
	for i, bound := range connectBounds {
		if mean <= bound {
			h.Buckets[i] += dials
		}
	}
}

// Combine returns the histogram whose every number is op of those in h and with.
func (h Histogram) Combine(with Histogram, op func(a, b uint64) uint64) Histogram {
	for i := range h.Buckets {
		h.Buckets[i] = op(h.Buckets[i], with.Buckets[i])
	}
	h.Count = op(h.Count, with.Count)
	h.Micros = op(h.Micros, with.Micros)
	return h
}
