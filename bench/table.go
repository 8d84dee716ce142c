package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
)

const tableHead = "| work | of | median | spread | ratio | goal | met |\n|---|---|--:|--:|--:|---|---|\n"

// series is what one subject scored, a value for each round.
type series struct {
	subject string
	values  []float64
	goal    goal
}

func (s *series) add(subject string, value float64) {
	s.subject = subject
	s.values = append(s.values, value)
}

// goal judges the median of a table's first series, and of the one that has the goal.
type goal struct {
	text string
	met  func(first, own float64) bool
}

func ratioAtLeast(bound float64) goal {
	return goal{fmt.Sprintf("ratio ≥ %g", bound), func(first, own float64) bool { return first/own >= bound }}
}

func ratioAtMost(bound float64) goal {
	return goal{fmt.Sprintf("ratio ≤ %g", bound), func(first, own float64) bool { return first/own <= bound }}
}

func addsUnder(bound float64) goal {
	return goal{fmt.Sprintf("adds < %g", bound), func(first, own float64) bool { return first-own < bound }}
}

func atMost(bound float64) goal {
	return goal{fmt.Sprintf("≤ %g", bound), func(_, own float64) bool { return own <= bound }}
}

// printRows prints a line for each series. A ratio is the first one's median over the line's own.
func printRows(out io.Writer, work string, all ...series) {
	first := median(all[0].values)
	for i, s := range all {
		own := median(s.values)
		var ratio, met string
		if i > 0 && own != 0 {
			ratio = strconv.FormatFloat(first/own, 'f', 2, 64)
		}
		if s.goal.met != nil {
			met = "**no**"
			if s.goal.met(first, own) {
				met = "yes"
			}
		}
		fmt.Fprintf(out, "| %s | %s | %s | %s–%s | %s | %s | %s |\n", work, s.subject,
			figure(own), figure(slices.Min(s.values)), figure(slices.Max(s.values)), ratio, s.goal.text, met)
		work = ""
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// figure keeps three digits, which is more than a benchmark knows.
func figure(value float64) string {
	if value == 0 {
		return "0"
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(value))))
	scale := math.Pow10(decimals)
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', max(decimals, 0), 64)
}
