package watch

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/safetext"
)

// cell is a table's cell in one style.
func (s style) cell(text string) line { return line{s.of(text)} }

// runLines returns at most height lines. If the runs do not all fit, the live ones come first.
func (b *board) runLines(width, height int, now time.Time) []line {
	t := table{columns: []column{
		{title: "RUN", least: 12},
		{title: "COMMAND", least: 10, expendable: 4},
		{title: "STATE", expendable: 1},
		{title: "ALLOWED", isNumber: true, expendable: 5},
		{title: "REFUSED", isNumber: true, expendable: 2},
		{title: "SENT", isNumber: true, expendable: 7},
		{title: "RECEIVED", isNumber: true, expendable: 3},
		{title: "LAST 30 S", expendable: 6},
		{title: "TOKENS", least: 22},
	}}
	shown := b.runs
	if len(shown) >= height {
		shown = slices.Clone(shown)
		slices.SortStableFunc(shown, func(a, b *run) int { return a.Finished.Compare(b.Finished) })
		shown = shown[:max(height-2, 1)]
	}
	for _, r := range shown {
		refused := r.totals.Denied + r.totals.Audited
		refusedStyle := plain
		if refused > 0 {
			refusedStyle = bad
		}
		t.add(bold.cell(r.label()), plain.cell(safetext.Clip(safetext.Command(r.Command), 200)), r.state(now),
			plain.cell(count(r.totals.Allowed)), refusedStyle.cell(count(refused)),
			plain.cell(size(r.totals.BytesSent)), plain.cell(size(r.totals.BytesReceived)), r.sparkline(), r.tokenGauge())
	}
	titles, rows := t.lines(width)
	for i, r := range shown {
		if !r.isLive() {
			rows[i] = rows[i].in(faint)
		}
	}
	if hidden := len(b.runs) - len(shown); hidden > 0 {
		rows = append(rows, faint.cell(fmt.Sprintf("and %d more", hidden)))
	}
	return append([]line{titles}, rows...)
}

func (r *run) state(now time.Time) line {
	switch {
	case r.State == record.Finished && r.ExitStatus != nil:
		return plain.cell(fmt.Sprint("exit ", *r.ExitStatus))
	case !r.isLive():
		return plain.cell(string(r.State))
	case now.Sub(r.answered) > silence:
		return waiting.cell("no answer")
	}
	return good.cell("up " + duration(now.Sub(r.Started)))
}

// sparkline has a logarithmic scale, from a kilobyte to a hundred megabytes for each bar.
func (r *run) sparkline() line {
	bars := []rune("▁▂▃▄▅▆▇█")
	var graph line
	for _, amounts := range r.graph {
		if amounts == (event.Amounts{}) || !r.isLive() {
			graph = append(graph, faint.of("·"))
			continue
		}
		level := int((math.Log10(float64(bytesOf(amounts)+1)) - 3) * 7 / 5)
		graph = append(graph, accent.of(string(bars[min(max(level, 0), len(bars)-1)])))
	}
	return graph
}

// tokenGauge shows the budget that is nearest to its end, or the plain count if there is none.
func (r *run) tokenGauge() line {
	const cells = 8
	if len(r.budgets) == 0 && r.tokens == 0 {
		return nil
	}
	if len(r.budgets) == 0 {
		return plain.cell(count(r.tokens))
	}
	share := func(b control.Budget) float64 { return min(float64(b.Spent)/float64(max(b.Limit, 1)), 1) }
	budget := slices.MaxFunc(r.budgets, func(a, b control.Budget) int { return cmp.Compare(share(a), share(b)) })
	colour := good
	switch {
	case share(budget) >= 1:
		colour = bad
	case share(budget) >= 0.8:
		colour = waiting
	}
	full := int(math.Round(share(budget) * cells))
	return line{
		colour.of(strings.Repeat("━", full)), faint.of(strings.Repeat("─", cells-full)),
		plain.of(" " + count(budget.Spent)), faint.of(" of " + count(budget.Limit)),
	}
}

func questionTable(rows []row, now time.Time) *table {
	t := &table{columns: []column{
		{title: "WAITING FOR YOU", least: 28, isHost: true},
		{title: "RUN", least: 10, expendable: 1},
		{title: "PROGRAM", least: 10, expendable: 2},
		{title: "LEFT", isNumber: true},
		{title: "REQUEST", least: 14, expendable: 3},
	}}
	for _, r := range rows {
		q := r.question
		t.add(urgent.cell(q.Destination()), plain.cell(r.run.label()), program(q.Process, q.Tool),
			waiting.cell(duration(q.Deadline.Sub(now))), plain.cell(q.Request()))
	}
	return t
}

func refusalTable(rows []row) *table {
	t := &table{columns: []column{
		{title: "REFUSED", least: 28, isHost: true},
		{title: "RUN", least: 10, expendable: 2},
		{title: "PROGRAM", least: 10, expendable: 3},
		{title: "TIMES", isNumber: true, expendable: 4},
		{title: "LATEST", expendable: 5},
		{title: "REASON", expendable: 1},
	}}
	for _, r := range rows {
		e := r.refusal.latest
		destination := plain.cell(r.destination())
		reason := bad.cell(string(e.Reason))
		switch {
		case r.refusal.isAllowed:
			destination = destination.in(faint)
			reason = good.cell("now allowed")
		case e.Verdict == event.Audit:
			reason = waiting.cell("audited")
		}
		t.add(destination, plain.cell(r.run.label()), program(e.Process, e.Tool),
			plain.cell(count(e.Count)), faint.cell(e.Time.Local().Format(time.TimeOnly)), reason)
	}
	return t
}

// destination ends with what a key would allow, since a row keeps its end when it is cut.
func (r row) destination() string {
	switch {
	case r.question != nil:
		return r.question.Destination()
	case r.refusal.address.IsValid() && r.refusal.latest.Host != "":
		return r.refusal.destination + " at " + r.refusal.address.String()
	}
	return cmp.Or(r.refusal.destination, "("+string(r.refusal.latest.Proto)+")")
}

// trafficLines returns the busiest hosts of all runs, in at most height lines.
func (b *board) trafficLines(width, height int) []line {
	type entry struct {
		hostTraffic
		run *run
	}
	var entries []entry
	for _, r := range b.runs {
		for _, host := range r.busiest {
			entries = append(entries, entry{host, r})
		}
	}
	if len(entries) == 0 || height < 2 {
		return nil
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return busierFirst(a.hostTraffic, b.hostTraffic) })
	t := table{columns: []column{
		{title: "BUSIEST HOSTS", least: 28, isHost: true},
		{title: "RUN", least: 10, expendable: 1},
		{title: "TIMES", isNumber: true, expendable: 3},
		{title: "SENT", isNumber: true, expendable: 2},
		{title: "RECEIVED", isNumber: true},
	}}
	for _, e := range entries[:min(len(entries), height-1, mostBusy)] {
		t.add(plain.cell(e.host), plain.cell(e.run.label()),
			plain.cell(count(e.Count)), plain.cell(size(e.BytesSent)), plain.cell(size(e.BytesReceived)))
	}
	titles, rows := t.lines(width)
	return append([]line{titles}, rows...)
}

func program(process event.Process, tool string) line {
	var cell line
	if tool != "" {
		cell = accent.cell(tool + ": ")
	}
	if process.Exe == "" {
		return append(cell, faint.of("unknown"))
	}
	return append(cell, plain.of(path.Base(process.Exe)))
}

func size(bytes uint64) string { return shorten(bytes, " B", " kB", " MB", " GB", " TB") }

func count(n uint64) string {
	if n < 10_000 {
		return strconv.FormatUint(n, 10)
	}
	return shorten(n, "", "k", "M", "G", "T")
}

// shorten gives three digits and a unit. It rounds first, so that 999,900 becomes 1M and not 1e+03k.
func shorten(n uint64, suffixes ...string) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", float64(n)), 64) // it is a number
	return units.CustomSize("%.3g%s", rounded, 1000, suffixes)
}

func duration(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d < 100*time.Second:
		return fmt.Sprintf("%ds", int(d.Seconds()))
	case d < 100*time.Minute:
		return fmt.Sprintf("%dm", int(d.Minutes()))
	}
	return fmt.Sprintf("%dh", int(d.Hours()))
}
