package bench

import (
	"strings"
	"testing"
)

func TestRowsGiveMediansRatiosAndVerdicts(t *testing.T) {
	var out strings.Builder
	printRows(&out, "speed",
		series{subject: "a", values: []float64{81234, 70000, 90000}, goal: atMost(200)},
		series{subject: "b", values: []float64{100000, 103000}, goal: ratioAtLeast(0.8)},
		series{subject: "c", values: []float64{70000}, goal: ratioAtMost(1.1)},
		series{subject: "d", values: []float64{0}, goal: addsUnder(1)},
		series{subject: "e", values: []float64{0.012345, 81234, 90000}},
	)
	want := `| speed | a | 81200 | 70000–90000 |  | ≤ 200 | **no** |
|  | b | 102000 | 100000–103000 | 0.80 | ratio ≥ 0.8 | yes |
|  | c | 70000 | 70000–70000 | 1.16 | ratio ≤ 1.1 | **no** |
|  | d | 0 | 0–0 |  | adds < 1 | **no** |
|  | e | 81200 | 0.0123–90000 | 1.00 |  |  |
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
