package netns

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

// The rules, for each family. "local" is loopback and the box's own address;
// it is spelt out because, with the one route, the kernel calls everything local.
//
//	chain divert (prerouting, policy drop)
//	    127.0.0.1 or ::1           accept
//	    tcp or udp, port 53        tproxy to the resolver
//	    local                      accept
//	    tcp                        tproxy to the proxy
//	    tcp                        reset: no listener, so Postern is gone
//	chain refuse (output, policy drop)
//	    tcp, udp port 53, local    accept
//	    udp | icmp | the rest      log, count, reject
//
// Rejecting on output makes the task's send fail at once. Nothing here uses
// connection tracking, so a flood cannot fill the host's table.

const logGroup = 80

var (
	table  = &nftables.Table{Family: nftables.TableFamilyINet, Name: "postern"}
	divert = chain("divert", nftables.ChainHookPrerouting)
	refuse = chain("refuse", nftables.ChainHookOutput)
)

type rule = []expr.Any

func chain(name string, hook *nftables.ChainHook) *nftables.Chain {
	return &nftables.Chain{
		Table: table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook,
		Priority: nftables.ChainPriorityMangle, Policy: new(nftables.ChainPolicyDrop),
	}
}

// chains holds the rules of each chain.
type chains map[*nftables.Chain][]rule

func boxChains(families []family) chains {
	return chains{divert: divertRules(families), refuse: refuseRules(families)}
}

// loadRules replaces any earlier table in one transaction.
func loadRules(conn *nftables.Conn, all chains) error {
	if _, err := conn.ListTableOfFamily(table.Name, table.Family); err == nil {
		conn.DelTable(table)
	}
	conn.AddTable(table)
	for c, rules := range all {
		conn.AddChain(c)
		for _, r := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: c, Exprs: r})
		}
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("load the nftables rules: %w", err)
	}
	return nil
}

func divertRules(families []family) []rule {
	var rules []rule
	for _, f := range families {
		rules = append(rules,
			slices.Concat(f.to(single(f.localhost)), accept()),
			slices.Concat(f.is(), protocol(unix.IPPROTO_UDP), toPort(53), f.tproxy(dnsPort)),
			slices.Concat(f.is(), protocol(unix.IPPROTO_TCP), toPort(53), f.tproxy(dnsPort)),
		)
		rules = append(rules, f.acceptLocal()...)
		rules = append(rules, slices.Concat(f.is(), protocol(unix.IPPROTO_TCP), f.tproxy(proxyPort)))
	}
	return append(rules, append(protocol(unix.IPPROTO_TCP), &expr.Reject{Type: unix.NFT_REJECT_TCP_RST}))
}

func refuseRules(families []family) []rule {
	rules := []rule{
		slices.Concat(protocol(unix.IPPROTO_TCP), accept()),
		slices.Concat(protocol(unix.IPPROTO_UDP), toPort(53), accept()),
	}
	for _, f := range families {
		rules = append(rules, f.acceptLocal()...)
	}
	return append(rules,
		slices.Concat(protocol(unix.IPPROTO_UDP), logAndReject(event.UDP)),
		slices.Concat(protocol(unix.IPPROTO_ICMP), logAndReject(event.ICMP)),
		slices.Concat(protocol(unix.IPPROTO_ICMPV6), logAndReject(event.ICMP)),
		logAndReject(event.IP),
	)
}

func (f family) acceptLocal() []rule {
	rules := []rule{slices.Concat(f.to(single(f.own)), accept()), slices.Concat(f.to(f.loopback), accept())}
	for _, addr := range f.aliases {
		rules = append(rules, slices.Concat(f.to(single(addr)), accept()))
	}
	return rules
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func equals(data []byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: data} }

func accept() rule { return rule{&expr.Verdict{Kind: expr.VerdictAccept}} }

func protocol(number byte) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, equals([]byte{number})}
}

func toPort(port uint16) rule {
	return rule{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		equals(binary.BigEndian.AppendUint16(nil, port)),
	}
}

func (f family) is() rule {
	return rule{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, equals([]byte{f.nfproto})}
}

// to matches a destination prefix of whole bytes.
func (f family) to(prefix netip.Prefix) rule {
	leading := prefix.Addr().AsSlice()[:prefix.Bits()/8]
	return append(f.is(),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.destinationOffset, Len: uint32(len(leading))},
		equals(leading))
}

func (f family) tproxy(port uint16) rule {
	return append(rule{
		&expr.Immediate{Register: 1, Data: f.gateway.AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.TProxy{Family: f.nfproto, RegAddr: 1, RegPort: 2},
	}, accept()...)
}

func logAndReject(counter event.Proto) rule {
	return rule{
		&expr.Log{Key: 1<<unix.NFTA_LOG_GROUP | 1<<unix.NFTA_LOG_PREFIX, Group: logGroup, Data: []byte(counter)},
		&expr.Counter{},
		&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH},
	}
}

// readCounters sums the counters by the log prefix beside them, and also
// returns how many rules the kernel holds in the chain.
func readCounters(conn *nftables.Conn, c *nftables.Chain) (map[event.Proto]uint64, int, error) {
	rules, err := conn.GetRules(table, c)
	if err != nil {
		return nil, 0, fmt.Errorf("read back the nftables rules: %w", err)
	}
	counters := make(map[event.Proto]uint64)
	for _, r := range rules {
		var name event.Proto
		for _, e := range r.Exprs {
			switch e := e.(type) {
			case *expr.Log:
				name = event.Proto(e.Data)
			case *expr.Counter:
				counters[name] += e.Packets
			}
		}
	}
	return counters, len(rules), nil
}
