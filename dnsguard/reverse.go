package dnsguard

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// reverseAddress reads a complete reverse name. Anything else under .arpa is
// judged like any other name, so it cannot hide an attempt from the record.
func reverseAddress(name string) (netip.Addr, bool) {
	if rest, ok := strings.CutSuffix(name, ".in-addr.arpa"); ok {
		addr, err := netip.ParseAddr(strings.Join(reversedLabels(rest), "."))
		return addr, err == nil && addr.Is4()
	}
	if rest, ok := strings.CutSuffix(name, ".ip6.arpa"); ok {
		nibbles := reversedLabels(rest)
		octets, err := hex.DecodeString(strings.Join(nibbles, ""))
		if err == nil && len(nibbles) == 32 && len(octets) == 16 {
			return netip.AddrFromSlice(octets)
		}
	}
	return netip.Addr{}, false
}

func reversedLabels(name string) []string {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	return labels
}

func (g *Guard) answerReverse(q dns.Question, addr netip.Addr, reply *dns.Msg) {
	name := "localhost"
	if host, ok := g.Pool.Name(addr); ok {
		name = host.Name()
	} else if !addr.IsLoopback() {
		reply.Rcode = dns.RcodeNameError
		return
	}
	if q.Qtype == dns.TypePTR {
		reply.Answer = append(reply.Answer, &dns.PTR{Hdr: header(q, dns.TypePTR), Ptr: name + "."})
	}
}
