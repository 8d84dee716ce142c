package dnsguard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// This file decides which SRV and TXT lookups go outside, and what of the answer comes in.

const (
	maxAliases    = 8
	maxAnswerSize = 16 << 10
	// maxRecordTTL is in seconds, and keeps a client from holding on to a record after a change of network.
	maxRecordTTL = 60
)

// judgeRecord is answer for an SRV or TXT query about a valid name outside the box.
func (g *Guard) judgeRecord(x *exchange, host ruleset.Host) {
	rules := g.Rules()
	recordType := dns.TypeToString[x.question.Qtype]
	decision := rules.LookupRecord(host, recordType)
	lacksType := decision.Reason == event.Records
	switch {
	case decision.Reason == event.Localhost || g.isOwn(host.Service()):
		return
	case decision.Reason == event.NotAllowed && g.isSearchForAllowed(rules, host):
		x.reply.Rcode = dns.RcodeNameError
		return
	case lacksType && isOptionalProbe(host, recordType):
		return
	case g.resolvesUnlisted(decision) && isOptionalProbe(host, recordType):
		x.event = decision.Event(event.DNS, ruleset.Target{Host: host})
		x.event.DNSType = recordType
		x.unlisted = true
		return
	case lacksType && recordType == "TXT" && rules.LookupRecord(host, "SRV").Verdict != event.Allow:
		// TXT is then a type like MX, of which an allowed name has no records. Beside
		// SRV it is not, because a client takes its options from there.
		g.answerByRules(x, host)
		return
	}
	x.event = decision.Event(event.DNS, ruleset.Target{Host: host})
	x.event.DNSType = recordType
	if decision.Allowed() {
		x.fetch = func(ctx context.Context) { g.answerFromOutside(ctx, x) }
		x.isRationed = true
	}
	if !decision.Allowed() && !lacksType {
		x.reply.Rcode = dns.RcodeNameError
	}
}

// isOptionalProbe is true for what apt and gRPC ask about every host, and do without.
func isOptionalProbe(host ruleset.Host, recordType string) bool {
	prefix := strings.TrimSuffix(host.Name(), host.Service().Name())
	if recordType == "TXT" {
		return prefix == "_grpc_config."
	}
	return prefix == "_http._tcp." || prefix == "_https._tcp." || prefix == "_grpclb._tcp."
}

// admitOutside refuses the lookup if too many have gone outside.
func (x *exchange) admitOutside() {
	if err := x.limits.outside.take(x.event.Host); err != nil {
		x.refuseAtLimit(err)
		x.fetch = nil
	}
}

// answerFromOutside fills in the records of the type that was asked for, and
// nothing else. The addresses that a server adds to an SRV answer stay outside,
// so a target is looked up and judged like any other name.
func (g *Guard) answerFromOutside(ctx context.Context, x *exchange) {
	outside, err := g.askOutside(ctx, x.limits, x.event.Host, x.question.Qtype)
	if err != nil {
		x.fail(err.Error())
		return
	}
	owner, ok := g.followAliases(x, outside.Answer)
	if !ok {
		return
	}
	var records []dns.RR
	var size int
	for _, record := range outside.Answer {
		if !isRecordOf(record, owner, x.question.Qtype) {
			continue
		}
		header := record.Header()
		header.Name = x.question.Name
		header.Ttl = min(header.Ttl, maxRecordTTL)
		records = append(records, record)
		size += dns.Len(record)
	}
	if size > maxAnswerSize {
		x.refuseAtLimit(fmt.Errorf("the answer is larger than %d KiB", maxAnswerSize>>10))
		return
	}
	x.reply.Rcode = outside.Rcode
	x.reply.Answer = records
}

// followAliases returns the name at the end of the answer's CNAME chain. The rules
// must allow the lookup for each name on the way. Otherwise an allowed domain could
// point at a company's inner names, and the task would read their records.
func (g *Guard) followAliases(x *exchange, answer []dns.RR) (owner string, ok bool) {
	owner = x.event.Host
	for range maxAliases + 1 {
		i := slices.IndexFunc(answer, func(record dns.RR) bool { return isRecordOf(record, owner, dns.TypeCNAME) })
		if i < 0 {
			return owner, true
		}
		alias, _ := answer[i].(*dns.CNAME)
		owner = hostText(alias.Target)
		if !g.judgeAlias(x, owner) {
			return "", false
		}
	}
	x.fail(fmt.Sprintf("the name leads through more than %d aliases", maxAliases))
	return "", false
}

// judgeAlias reports whether the lookup may go on to an alias's target. Unless a
// rule allows that, the target gets an event of its own, after that of the name that went out.
func (g *Guard) judgeAlias(x *exchange, targetText string) bool {
	target, err := ruleset.ParseHost(targetText)
	if err != nil || target.Name() == "" {
		x.fail("the name is an alias of something that is no host name")
		return false
	}
	recordType := x.event.DNSType
	decision := g.Rules().LookupRecord(target, recordType)
	if decision.Verdict == event.Allow {
		return true
	}
	g.record(x.event, x.flow)
	x.event = decision.Event(event.DNS, ruleset.Target{Host: target})
	x.event.DNSType = recordType
	if decision.Allowed() {
		return true
	}
	x.event.Detail = hostText(x.question.Name) + " is an alias of it"
	return false
}

func isRecordOf(record dns.RR, owner string, recordType uint16) bool {
	header := record.Header()
	return header.Rrtype == recordType && header.Class == dns.ClassINET && hostText(header.Name) == owner
}

// fail ends a lookup that was let through. One that only audit let through keeps that verdict.
func (x *exchange) fail(detail string) {
	x.reply.Rcode = dns.RcodeServerFailure
	x.event.Detail = detail
	if x.event.Verdict == event.Allow {
		x.event.Verdict = event.Error
	}
}
