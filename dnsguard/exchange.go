package dnsguard

import (
	"context"
	"slices"

	"github.com/miekg/dns"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/postern/postern/event"
)

// This file checks the form of a query and gives the reply its form. answer.go decides what the reply says.

const (
	// ednsSize is the largest datagram that the resolver offers to take, and sends.
	ednsSize   = 1232
	headerSize = 12
	// The reply to a query up to this size fits in 512 bytes without the cost of compression.
	shortQuery = 100
)

// exchange is one query, and the reply to it as far as that is made.
type exchange struct {
	flow     event.Flow
	limits   *Limits
	question dns.Question
	// edns is the query's OPT record, or nil.
	edns  *dns.OPT
	reply dns.Msg
	// event is zero for a question that is not worth recording.
	event event.Event
	// unlisted says that the event is one for Guard.Unlisted.
	unlisted bool
	// fetch is set if the answer has yet to come from outside, which takes time.
	fetch func(context.Context)
	// isRationed says that fetch counts towards the limits on SRV and TXT lookups.
	isRationed bool
}

// begin judges one message, without waiting for anything. It returns nil if the
// message deserves no reply. Otherwise finish must follow.
func (g *Guard) begin(message []byte, flow event.Flow, limits *Limits) *exchange {
	var query dns.Msg
	err := query.Unpack(message)
	if len(message) < headerSize || query.Response { // answering a response could start a loop
		g.record(denial(event.Malformed, "not a DNS query"), flow)
		return nil
	}
	x := &exchange{flow: flow, limits: limits, edns: query.IsEdns0()}
	if err != nil && hasOPT(message) {
		x.edns = new(dns.OPT) // so that the client does not conclude that EDNS is unknown here
	}
	x.reply.SetReply(&query)
	x.reply.RecursionAvailable = true
	x.reply.Compress = len(message) > shortQuery

	switch {
	case query.Opcode != dns.OpcodeQuery:
		x.refuse(dns.RcodeNotImplemented, denial(event.Malformed, "not a standard query"))
	case !hasOneQuestion(&query):
		x.refuse(dns.RcodeFormatError, denial(event.Malformed, "not a DNS query with one question"))
		x.reply.Question = nil
	case err != nil || hasBadOPT(&query):
		x.refuse(dns.RcodeFormatError, denial(event.Malformed, "a record after the question is not valid"))
		x.event.Host = hostText(query.Question[0].Name)
	default:
		x.question = query.Question[0]
		g.answer(x)
		x.declineUnsupported()
	}
	if x.fetch != nil && x.isRationed {
		x.admitOutside()
	}
	return x
}

// hasOneQuestion looks at the class, which miekg/dns leaves at 0 if the question is cut short.
func hasOneQuestion(query *dns.Msg) bool {
	return len(query.Question) == 1 && query.Question[0].Qclass != 0
}

// hasBadOPT applies RFC 6891: there is at most one OPT record, it is in the
// additional section, and its name is the root.
func hasBadOPT(query *dns.Msg) bool {
	isOPT := func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeOPT }
	if slices.ContainsFunc(query.Answer, isOPT) || slices.ContainsFunc(query.Ns, isOPT) {
		return true
	}
	first := slices.IndexFunc(query.Extra, isOPT)
	if first < 0 {
		return false
	}
	return query.Extra[first].Header().Name != "." || slices.ContainsFunc(query.Extra[first+1:], isOPT)
}

// hasOPT finds an OPT record by its header alone. miekg/dns drops one whose options it cannot read.
func hasOPT(message []byte) bool {
	var parser dnsmessage.Parser
	_, _ = parser.Start(message) // After a failure, each later step fails too.
	_ = parser.SkipAllQuestions()
	_ = parser.SkipAllAnswers()
	_ = parser.SkipAllAuthorities()
	for {
		header, err := parser.AdditionalHeader()
		if err != nil {
			return false
		}
		if header.Type == dnsmessage.TypeOPT {
			return true
		}
		if parser.SkipAdditional() != nil {
			return false
		}
	}
}

// declineUnsupported takes the answer back from a query that is well formed but
// asks for something that this resolver lacks. The name's event stays, so such a
// query neither hides a refused name nor makes a refusal of an allowed one.
func (x *exchange) declineUnsupported() {
	switch {
	case x.edns != nil && x.edns.Version() != 0:
		x.reply.Rcode = dns.RcodeBadVers
	case !isInternet(x.question), x.question.Qtype == dns.TypeAXFR, x.question.Qtype == dns.TypeIXFR:
		x.reply.Rcode = dns.RcodeRefused
	default:
		return
	}
	x.reply.Answer = nil
	x.fetch = nil
}

func isInternet(q dns.Question) bool { return q.Qclass == dns.ClassINET || q.Qclass == dns.ClassANY }

func (x *exchange) refuse(rcode int, e event.Event) {
	x.reply.Rcode = rcode
	x.event = e
}

// finish fetches the answer if it is outside, records the exchange, and returns
// the packed reply, for which it may use buffer.
func (g *Guard) finish(ctx context.Context, x *exchange, buffer []byte) []byte {
	if x.fetch != nil {
		x.fetch(ctx)
	}
	switch {
	case x.unlisted:
		x.event.Process = g.Processes.Find(x.flow)
		g.Unlisted.Emit(x.event)
	case x.event.Verdict != "":
		g.record(x.event, x.flow)
	}
	x.reply.Authoritative = x.reply.Rcode == dns.RcodeSuccess || x.reply.Rcode == dns.RcodeNameError
	if x.reply.Authoritative && len(x.reply.Answer) == 0 {
		x.reply.Ns = []dns.RR{rootSOA()}
	}
	if x.edns != nil {
		x.addEDNS()
	}
	if x.fetch != nil { // No other reply can be too long.
		x.reply.Truncate(x.room())
	}
	packed, _ := x.reply.PackBuffer(buffer) // nil if the question cannot be packed again
	return packed
}

// rootSOA is the record of the one zone that the resolver serves. RFC 2308 wants
// it in every empty answer, and takes from it how long that may be cached. The
// time is 0, so that a rule which is added later takes effect at once.
func rootSOA() dns.RR {
	return &dns.SOA{
		Hdr:    dns.RR_Header{Name: ".", Rrtype: dns.TypeSOA, Class: dns.ClassINET},
		Ns:     "postern.internal.",
		Mbox:   "nobody.invalid.",
		Serial: 1,
	}
}

// addEDNS gives the reason for a refusal as an extended error, which dig shows.
func (x *exchange) addEDNS() {
	x.reply.SetEdns0(ednsSize, x.edns.Do())
	if x.event.Verdict != event.Deny || x.unlisted {
		return
	}
	opt := x.reply.IsEdns0()
	opt.Option = append(opt.Option, &dns.EDNS0_EDE{
		InfoCode:  dns.ExtendedErrorCodeBlocked,
		ExtraText: "refused by Postern: " + string(x.event.Reason),
	})
}

// room is the size of the longest reply that the client can take.
func (x *exchange) room() int {
	switch {
	case x.flow.Proto == event.TCP:
		return dns.MaxMsgSize
	case x.edns == nil:
		return dns.MinMsgSize
	}
	return min(max(int(x.edns.UDPSize()), dns.MinMsgSize), ednsSize)
}
