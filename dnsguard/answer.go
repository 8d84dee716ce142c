package dnsguard

import (
	"net"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

const (
	// An address is never reassigned, so it may be cached. Refusals carry no
	// SOA and are not, which lets a rule added later take effect at once.
	addressTTL = 60
	ednsSize   = 1232
	headerSize = 12
	// The reply to a query up to this size fits in 512 bytes without the cost of compression.
	shortQuery = 100
)

// respond returns the packed reply to one message, or nil if it deserves none.
// It may use buffer for the reply.
func (g *Guard) respond(message, buffer []byte, flow event.Flow) []byte {
	var query, reply dns.Msg
	err := query.Unpack(message)
	if len(message) < headerSize || query.Response { // answering a response could start a loop
		g.record(denial(event.Malformed, "not a DNS query"), flow)
		return nil
	}
	reply.SetReply(&query)
	reply.Authoritative = true
	reply.RecursionAvailable = true
	reply.Compress = len(message) > shortQuery

	var e event.Event
	switch {
	case err != nil || len(query.Question) != 1:
		e = denial(event.Malformed, "not a DNS query with one question")
		reply.Rcode = dns.RcodeFormatError
		reply.Question = nil
	case query.Opcode != dns.OpcodeQuery:
		e = denial(event.Malformed, "not a standard query")
		reply.Rcode = dns.RcodeNotImplemented
	default:
		e = g.answer(query.Question[0], &reply)
	}
	if e.Verdict != "" {
		g.record(e, flow)
	}
	if query.IsEdns0() != nil {
		addEDNS(&reply, e)
	}
	packed, _ := reply.PackBuffer(buffer) // nil if the question cannot be packed again
	return packed
}

// addEDNS gives the reason for a refusal as an extended error, which dig shows.
func addEDNS(reply *dns.Msg, e event.Event) {
	reply.SetEdns0(ednsSize, false)
	if e.Verdict != event.Deny {
		return
	}
	opt := reply.IsEdns0()
	opt.Option = append(opt.Option, &dns.EDNS0_EDE{
		InfoCode:  dns.ExtendedErrorCodeBlocked,
		ExtraText: "refused by Postern: " + string(e.Reason),
	})
}

// answer fills in the reply and returns the event, which is zero for a
// question that concerns only the box itself.
func (g *Guard) answer(q dns.Question, reply *dns.Msg) event.Event {
	name := strings.ToLower(strings.TrimSuffix(q.Name, "."))
	if addr, ok := reverseAddress(name); ok {
		g.answerReverse(q, addr, reply)
		return event.Event{}
	}
	// miekg/dns escapes odd bytes with a backslash, which no host name has.
	host, err := ruleset.ParseHost(name)
	if err != nil || host.Name() == "" {
		reply.Rcode = dns.RcodeNameError
		e := denial(event.Malformed, "not a host name")
		e.Host = q.Name
		return e
	}
	if g.isOwn(host) {
		addAddress(reply, q, net.IPv4(127, 0, 0, 1), net.IPv6loopback)
		return event.Event{}
	}
	return g.answerByRules(q, host, reply)
}

// answerByRules is answer for a valid name outside the box.
func (g *Guard) answerByRules(q dns.Question, host ruleset.Host, reply *dns.Msg) event.Event {
	rules := g.Rules()
	decision := rules.Lookup(host)
	if decision.Reason == event.NotAllowed && isServiceOfAllowed(rules, host) {
		return event.Event{}
	}
	if decision.Reason == event.NotAllowed && g.isSearchForAllowed(rules, host) {
		reply.Rcode = dns.RcodeNameError // under audit too, so that the search goes on
		return event.Event{}
	}
	e := decision.Event(event.DNS, ruleset.Target{Host: host})
	if !decision.Allowed() {
		reply.Rcode = dns.RcodeNameError
		return e
	}
	if q.Qtype == dns.TypeA || q.Qtype == dns.TypeANY {
		addr, err := g.Pool.address(host, decision.Rule)
		if err != nil {
			reply.Rcode = dns.RcodeServerFailure
			e.Verdict = event.Deny
			e.Reason = event.Limit
			e.Detail = err.Error()
			return e
		}
		addAddress(reply, q, addr.AsSlice(), nil)
	}
	if host.Name() == ruleset.HostName || host.Name() == ruleset.ProxyName {
		return event.Event{}
	}
	return e
}

// isOwn reports whether host is a name of the box itself.
func (g *Guard) isOwn(host ruleset.Host) bool {
	is := func(name string) bool { return strings.EqualFold(host.Name(), name) }
	return host.IsLocalhost() || is(g.Hostname) || slices.ContainsFunc(g.Aliases, is)
}

// isServiceOfAllowed is true for _http._tcp.NAME and the like, which apt and
// others ask for before they look up an allowed NAME. A NAME that only audit
// lets through does not count, or the query would be missing from the record.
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

func addAddress(reply *dns.Msg, q dns.Question, v4, v6 net.IP) {
	switch {
	case q.Qclass != dns.ClassINET:
	case q.Qtype == dns.TypeA || q.Qtype == dns.TypeANY:
		reply.Answer = append(reply.Answer, &dns.A{Hdr: header(q, dns.TypeA), A: v4})
	case q.Qtype == dns.TypeAAAA && v6 != nil:
		reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header(q, dns.TypeAAAA), AAAA: v6})
	}
}

func header(q dns.Question, recordType uint16) dns.RR_Header {
	return dns.RR_Header{Name: q.Name, Rrtype: recordType, Class: dns.ClassINET, Ttl: addressTTL}
}
