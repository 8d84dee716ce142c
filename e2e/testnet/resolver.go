package testnet

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// resolver is the world's name server. Its answers have a TTL of 0.
type resolver struct {
	mu      sync.Mutex
	names   map[string][]netip.Addr
	records []dns.RR
	lookups []string
	// lastHost is the address that NewHost gave out last.
	lastHost netip.Addr
}

func startResolver(tb testing.TB, world *Namespace) *resolver {
	r := &resolver{names: make(map[string][]netip.Addr), lastHost: netip.MustParseAddr("203.0.113.100")}
	var conn *net.UDPConn
	Must(tb, world.Do(func() (err error) {
		conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(ResolverAddr, 53)))
		return err
	}))
	tb.Cleanup(func() { conn.Close() })
	go func() { _ = dns.ActivateAndServe(nil, conn, r) }()
	streams := world.Listen(netip.AddrPortFrom(ResolverAddr, 53).String())
	go func() { _ = dns.ActivateAndServe(streams, nil, r) }()
	return r
}

func (r *resolver) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	q := query.Question[0]
	name := strings.ToLower(strings.TrimSuffix(q.Name, "."))
	r.mu.Lock()
	r.lookups = append(r.lookups, name)
	addrs, known := r.names[name]
	records, hasRecords := r.recordsFor(name+".", q.Qtype)
	r.mu.Unlock()

	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	reply.Answer = records
	if !known && !hasRecords {
		reply.Rcode = dns.RcodeNameError
	}
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
	for _, addr := range addrs {
		if addr.Is4() && q.Qtype == dns.TypeA {
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		} else if addr.Is6() && q.Qtype == dns.TypeAAAA {
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	if len(records) > 0 && w.LocalAddr().Network() == "udp" {
		reply.Truncate(dns.MinMsgSize)
	}
	_ = w.WriteMsg(reply)
}

// recordsFor follows aliases, as a recursive resolver does.
func (r *resolver) recordsFor(name string, recordType uint16) (records []dns.RR, known bool) {
	for _, record := range r.records {
		if record.Header().Name != name {
			continue
		}
		known = true
		if alias, ok := record.(*dns.CNAME); ok {
			behind, _ := r.recordsFor(alias.Target, recordType)
			return append([]dns.RR{alias}, behind...), true
		}
		if record.Header().Rrtype == recordType {
			records = append(records, record)
		}
	}
	return records, known
}

// Records gives the world's resolver more records, each as a line of a zone file,
// such as "_db._tcp.good.test. SRV 0 0 5432 good.test.".
func (n *Net) Records(lines ...string) {
	n.resolver.mu.Lock()
	defer n.resolver.mu.Unlock()
	for _, line := range lines {
		record, err := dns.NewRR(line)
		Must(n.tb, err)
		n.resolver.records = append(n.resolver.records, record)
	}
}

// Name makes the world's resolver answer with these addresses from now on.
func (n *Net) Name(name string, addresses ...string) {
	addrs := make([]netip.Addr, len(addresses))
	for i, address := range addresses {
		addrs[i] = netip.MustParseAddr(address)
	}
	n.resolver.mu.Lock()
	defer n.resolver.mu.Unlock()
	n.resolver.names[name] = addrs
}

// NewHost gives the names a fresh address of the world's, and returns it.
func (n *Net) NewHost(names ...string) string {
	n.resolver.mu.Lock()
	n.resolver.lastHost = n.resolver.lastHost.Next()
	addr := n.resolver.lastHost.String()
	n.resolver.mu.Unlock()
	for _, name := range names {
		n.Name(name, addr)
	}
	return addr
}

// Lookups returns the distinct names that the world's resolver was asked for since the last call.
func (n *Net) Lookups() []string {
	n.resolver.mu.Lock()
	defer n.resolver.mu.Unlock()
	names := n.resolver.lookups
	n.resolver.lookups = nil
	slices.Sort(names)
	return slices.Compact(names)
}
