package dnsguard

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// An address is never reassigned, so it may be cached.
const addressTTL = 60

// answer fills in the reply and the event. A question that concerns only the box itself has no event.
func (g *Guard) answer(x *exchange) {
	q := x.question
	if q.Name == "." {
		x.answerRoot()
		return
	}
	name := hostText(q.Name)
	if addr, ok := reverseAddress(name); ok {
		g.answerReverse(q, addr, &x.reply)
		return
	}
	// miekg/dns escapes odd bytes with a backslash, which no host name has.
	host, err := ruleset.ParseHost(name)
	switch {
	case err != nil || host.Name() == "":
		x.refuse(dns.RcodeNameError, denial(event.Malformed, "not a host name"))
		x.event.Host = q.Name
	case g.isOwn(host):
		x.addAddress(net.IPv4(127, 0, 0, 1), net.IPv6loopback)
	case isInternet(q) && (q.Qtype == dns.TypeSRV || q.Qtype == dns.TypeTXT):
		g.judgeRecord(x, host)
	default:
		g.answerByRules(x, host)
	}
}

// hostText turns a name as DNS writes it into one as the rules and the record write it.
func hostText(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// answerRoot answers what programs ask to see whether a resolver is up. The question holds no name to refuse.
func (x *exchange) answerRoot() {
	if x.question.Qtype == dns.TypeSOA {
		x.reply.Answer = []dns.RR{rootSOA()}
	}
}

// answerByRules is answer for a valid name outside the box.
func (g *Guard) answerByRules(x *exchange, host ruleset.Host) {
	rules := g.Rules()
	decision := rules.Lookup(host)
	if decision.Reason == event.NotAllowed && isServiceOfAllowed(rules, host) {
		return
	}
	if decision.Reason == event.NotAllowed && g.isSearchForAllowed(rules, host) {
		x.reply.Rcode = dns.RcodeNameError // under audit too, so that the search goes on
		return
	}
	x.event = decision.Event(event.DNS, ruleset.Target{Host: host})
	x.unlisted = g.resolvesUnlisted(decision) && !g.mayBeSearchForFullName(host)
	if !decision.Allowed() && !x.unlisted {
		x.reply.Rcode = dns.RcodeNameError
		return
	}
	if g.mayNotExist(host, decision) {
		x.fetch = func(ctx context.Context) { g.answerIfExists(ctx, x, host, decision.Rule) }
		return
	}
	g.giveAddress(x, host, decision.Rule)
}

// giveAddress answers for a name that resolves.
func (g *Guard) giveAddress(x *exchange, host ruleset.Host, rule ruleset.Pattern) {
	if x.question.Qtype == dns.TypeA || x.question.Qtype == dns.TypeANY {
		addr, err := g.Pool.address(host, rule)
		if err != nil {
			x.refuseAtLimit(err)
			return
		}
		x.addAddress(addr.AsSlice(), nil)
	}
	if host.Name() == ruleset.HostName || host.Name() == ruleset.ProxyName {
		x.event = event.Event{}
	}
}

// resolvesUnlisted reports whether a lookup with this decision is one for Guard.Unlisted.
func (g *Guard) resolvesUnlisted(decision ruleset.Decision) bool {
	return g.Unlisted != nil && !decision.Allowed() && decision.Reason == event.NotAllowed
}

// refuseAtLimit refuses a lookup that would otherwise be answered.
func (x *exchange) refuseAtLimit(limit error) {
	if x.unlisted { // a rule for the name is still the cure
		x.unlisted = false
		x.reply.Rcode = dns.RcodeNameError
		x.event.Detail = limit.Error()
		return
	}
	x.reply.Rcode = dns.RcodeServerFailure
	x.event.Verdict = event.Deny
	x.event.Reason = event.Limit
	x.event.Detail = limit.Error()
}

// isOwn reports whether host is a name of the box itself.
func (g *Guard) isOwn(host ruleset.Host) bool {
	is := func(name string) bool { return strings.EqualFold(host.Name(), name) }
	return host.IsLocalhost() || is(g.Hostname) || slices.ContainsFunc(g.Aliases, is)
}

// isServiceOfAllowed is true for _dns.NAME, _8443._https.NAME and the like, which
// clients ask about before they look up an allowed NAME. A NAME that only
// audit lets through does not count, or the query would be missing from the record.
func isServiceOfAllowed(rules *ruleset.Set, host ruleset.Host) bool {
	base := host.Name()
	for strings.HasPrefix(base, "_") {
		_, base, _ = strings.Cut(base, ".")
	}
	if base == host.Name() {
		return false
	}
	parent, err := ruleset.ParseHost(base)
	return err == nil && rules.Lookup(parent).Verdict == event.Allow
}

func (x *exchange) addAddress(v4, v6 net.IP) {
	q := x.question
	switch {
	case q.Qtype == dns.TypeA || q.Qtype == dns.TypeANY:
		x.reply.Answer = []dns.RR{&dns.A{Hdr: header(q, dns.TypeA), A: v4}}
	case q.Qtype == dns.TypeAAAA && v6 != nil:
		x.reply.Answer = []dns.RR{&dns.AAAA{Hdr: header(q, dns.TypeAAAA), AAAA: v6}}
	}
}

func header(q dns.Question, recordType uint16) dns.RR_Header {
	return dns.RR_Header{Name: q.Name, Rrtype: recordType, Class: dns.ClassINET, Ttl: addressTTL}
}
