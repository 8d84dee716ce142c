package watch

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/ruleset"
)

// A task can make any number of refusals and reach any number of hosts, so only so many are kept for each run.
const (
	maxRefusals = 200
	maxHosts    = 500
	mostBusy    = 8
)

// The graph of traffic has a bar for each of the last few spans of time.
const (
	graphBars = 15
	barSpan   = 2 * time.Second
)

// activity is what a run's events add up to.
type activity struct {
	totals record.Totals
	tokens uint64
	// refusals are in the order of their first attempts. forgotten counts the older ones that were dropped.
	refusals  []refusal
	forgotten int
	busiest   []hostTraffic
	// graph has the oldest span first.
	graph [graphBars]event.Amounts
}

// subject is what makes refusals the same. It fixes what a key would allow.
type subject struct {
	tool, destination, rule, dnsType string
	// address is set if it is the address that was refused, and not the name.
	address netip.Addr
	verdict event.Verdict
	reason  event.Reason
}

// refusal is the latest attempt on a subject, with the Count of them all.
type refusal struct {
	subject
	first  time.Time
	latest event.Event
	// isAllowed says that a change has since let it through.
	isAllowed bool
}

type hostTraffic struct {
	host string
	event.Amounts
}

// tally adds events up in bounded memory.
type tally struct {
	activity
	hosts map[string]event.Amounts
	// spans holds the traffic of the latest spans, by their start.
	spans map[time.Time]event.Amounts
	// ahead has, for each host, the bytes that were counted while a connection was open, and that no event has had yet.
	ahead map[string]event.Amounts
}

func (t *tally) add(e event.Event) {
	e.Amounts = t.notCountedAhead(e)
	t.totals.Add(e)
	t.tokens += e.Tokens.Input + e.Tokens.Output + e.Tokens.CacheRead + e.Tokens.CacheWrite
	// Under --audit the connection follows its lookup, and says more.
	isRefused := e.Verdict == event.Deny || e.Verdict == event.Audit && (e.Proto != event.DNS || e.DNSType != "")
	if isRefused && e.Count > 0 {
		t.addRefusal(e)
	}
	if e.Verdict != event.Deny && e.Proto != event.DNS && e.Destination() != "" {
		t.addTraffic(e.Destination(), e.Amounts, e.Time)
	}
}

func (t *tally) addRefusal(e event.Event) {
	about := subject{tool: e.Tool, destination: e.Destination(), rule: e.Rule, dnsType: e.DNSType, verdict: e.Verdict, reason: e.Reason}
	if e.Reason == event.PrivateAddress {
		about.address = e.IP
	}
	if i := slices.IndexFunc(t.refusals, func(r refusal) bool { return r.subject == about }); i >= 0 {
		e.Count += t.refusals[i].latest.Count
		t.refusals[i].latest = e
		return
	}
	if len(t.refusals) == maxRefusals {
		t.refusals = t.refusals[1:]
		t.forgotten++
	}
	t.refusals = append(t.refusals, refusal{subject: about, first: e.Time, latest: e})
}

// addOpen takes all that the open connections have carried, and counts what is new.
func (t *tally) addOpen(open map[string]event.Amounts, now time.Time) {
	if t.ahead == nil {
		t.ahead = make(map[string]event.Amounts)
	}
	for host, carried := range open {
		news := lessBytes(carried, t.ahead[host])
		if _, known := t.ahead[host]; !known && len(t.ahead) >= maxHosts {
			continue // its event will count
		}
		addTo(t.ahead, host, news)
		t.totals.Add(event.Event{Amounts: news})
		t.addTraffic(host, news, now)
	}
}

// notCountedAhead returns an event's amounts without the bytes that addOpen has counted.
func (t *tally) notCountedAhead(e event.Event) event.Amounts {
	if e.Overflow { // it names no host, so it may be any one's
		for host := range t.ahead {
			e.Amounts = t.settle(host, e.Amounts)
		}
	}
	return t.settle(e.Destination(), e.Amounts)
}

func (t *tally) settle(host string, recorded event.Amounts) event.Amounts {
	ahead := t.ahead[host]
	delete(t.ahead, host)
	if rest := lessBytes(ahead, recorded); bytesOf(rest) > 0 {
		t.ahead[host] = rest
	}
	return lessBytes(recorded, ahead)
}

// lessBytes takes b's bytes from a, as far as it has them.
func lessBytes(a, b event.Amounts) event.Amounts {
	a.BytesSent -= min(a.BytesSent, b.BytesSent)
	a.BytesReceived -= min(a.BytesReceived, b.BytesReceived)
	return a
}

func (t *tally) addTraffic(host string, amounts event.Amounts, when time.Time) {
	if t.hosts == nil {
		t.hosts = make(map[string]event.Amounts)
		t.spans = make(map[time.Time]event.Amounts)
	}
	if _, known := t.hosts[host]; !known && len(t.hosts) >= maxHosts {
		host = "(other hosts)"
	}
	addTo(t.hosts, host, amounts)
	span := when.UTC().Truncate(barSpan)
	addTo(t.spans, span, amounts)
	maps.DeleteFunc(t.spans, func(start time.Time, _ event.Amounts) bool { return span.Sub(start) > graphBars*barSpan })
}

func addTo[K comparable](sums map[K]event.Amounts, key K, amounts event.Amounts) {
	sum := sums[key]
	sum.Add(amounts)
	sums[key] = sum
}

func bytesOf(a event.Amounts) uint64 { return a.BytesSent + a.BytesReceived }

func busierFirst(a, b hostTraffic) int {
	return cmp.Or(cmp.Compare(bytesOf(b.Amounts), bytesOf(a.Amounts)), cmp.Compare(b.Count, a.Count), cmp.Compare(a.host, b.host))
}

// report returns a copy of the sums.
func (t *tally) report(run record.Run, now time.Time) activity {
	report := t.activity
	report.refusals = slices.Clone(t.refusals)
	added := make(map[string]*ruleset.Set)
	for i, r := range report.refusals {
		if added[r.tool] == nil {
			added[r.tool] = addedRules(run, r.tool)
		}
		report.refusals[i].isAllowed = r.isCuredBy(added[r.tool])
	}
	for host, amounts := range t.hosts {
		report.busiest = append(report.busiest, hostTraffic{host, amounts})
	}
	slices.SortFunc(report.busiest, busierFirst)
	report.busiest = report.busiest[:min(len(report.busiest), mostBusy)]
	for i := range report.graph {
		age := time.Duration(graphBars-1-i) * barSpan
		report.graph[i] = t.spans[now.UTC().Truncate(barSpan).Add(-age)]
	}
	return report
}

// addedRules returns what was granted to a tool during the run, or to the run itself for "".
func addedRules(run record.Run, tool string) *ruleset.Set {
	var config ruleset.Config
	for _, amendment := range run.Amendments {
		pattern, err := ruleset.ParsePattern(amendment.Allow)
		if err == nil && (tool == "" || tool == amendment.Tool) {
			config.Allow = append(config.Allow, ruleset.Rule{Pattern: pattern})
		}
	}
	for _, port := range run.OpenedPorts {
		if port.Box == 0 && (tool == "" || tool == port.Tool) {
			config.HostPorts = append(config.HostPorts, port.Host)
		}
	}
	rules, err := ruleset.New(config)
	if err != nil {
		return new(ruleset.Set)
	}
	return rules
}
