package main

import (
	"fmt"
	"strings"
)

// window is a span of time in PromQL, as a duration and as a number of seconds.
type window struct{ duration, seconds string }

var (
	wholeRange  = window{"${__range_s}s", "${__range_s}"}
	eachStep    = window{"${__interval_ms}ms", "${__interval_ms} / 1000"}
	fiveMinutes = window{"5m", "300"}
)

// counter selects series of postern_FAMILY_total.
type counter struct{ family, matchers string }

// filters are the matchers of a dashboard's variables. A monitor's series have
// no namespace and no workload, so they match only a pattern that matches "".
const filters = `instance=~"$instance",namespace=~"$namespace",workload=~"$workload"`

// filtered narrows matchers, which are "" or stand in braces, by the dashboard's variables.
func filtered(matchers string) string {
	if matchers == "" {
		return "{" + filters + "}"
	}
	return strings.TrimSuffix(matchers, "}") + "," + filters + "}"
}

// shown is sum for a panel, which heeds the dashboard's variables.
func (c counter) shown(w window, by string) string {
	c.matchers = filtered(c.matchers)
	return c.sum(w, by)
}

// growth is how much each series grew within w. PromQL's increase() would miss
// a series' first value and extrapolate the rest, so this subtracts the first
// of these that exists:
//   - the last sample in the hour before the window;
//   - zero, if the series' first event is no older than that hour;
//   - the earliest sample in the window: older history is not news.
func (c counter) growth(w window) string {
	total := "postern_" + c.family + "_total" + c.matchers
	first := "postern_" + c.family + "_first_timestamp_seconds" + c.matchers
	return fmt.Sprintf(`clamp_min(last_over_time(%[1]s[%[3]s]) - (
  last_over_time(%[1]s[1h] offset %[3]s)
  or 0 * (last_over_time(%[2]s[%[3]s]) > time() - %[4]s - 3600)
  or min_over_time(%[1]s[%[3]s])
), 0)`, total, first, w.duration, w.seconds)
}

// sum adds up the growth within w, keeping the labels in by.
func (c counter) sum(w window, by string) string {
	if by == "" {
		return "sum(" + c.growth(w) + ")"
	}
	return "sum by (" + by + ") (" + c.growth(w) + ")"
}
