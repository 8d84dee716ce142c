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

// This file spells the parts of a rule in the kernel's terms, and loads and reads the table.

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func equals(data []byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: data} }

func accept() rule { return rule{&expr.Verdict{Kind: expr.VerdictAccept}} }

func drop() rule { return rule{&expr.Verdict{Kind: expr.VerdictDrop}} }

func reset() rule { return rule{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}} }

// notLoopback matches a packet whose link, which is MetaKeyIIF or MetaKeyOIF, is not lo.
func notLoopback(link expr.MetaKey) rule { return notLink(link, loopbackIndex) }

func notLink(link expr.MetaKey, index int) rule {
	return rule{
		&expr.Meta{Key: link, Register: 1},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: binary.NativeEndian.AppendUint32(nil, uint32(index))},
	}
}

func protocol(number byte) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, equals([]byte{number})}
}

func toPort(port uint16) rule {
	return rule{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		equals(binary.BigEndian.AppendUint16(nil, port)),
	}
}

// Flags of a TCP header.
const flagSYN, flagACK = 0x02, 0x10

// tcpFlags matches a TCP packet that has, of the flags in mask, just those in set.
func tcpFlags(mask, set byte) rule {
	const flagsOffset = 13
	return slices.Concat(protocol(unix.IPPROTO_TCP), rule{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{mask}, Xor: []byte{0}},
		equals([]byte{set}),
	})
}

// isReply matches a datagram that Postern's resolver sent.
func isReply() rule {
	return slices.Concat(
		rule{&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, equals(binary.NativeEndian.AppendUint32(nil, replyMark))},
		protocol(unix.IPPROTO_UDP),
		rule{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 2}, equals(binary.BigEndian.AppendUint16(nil, 53))},
	)
}

// fromProgram matches a packet from a socket that a program opened. The kernel's
// own sockets have no owner, and a rule that cannot load its operand does not apply.
func fromProgram() rule { return rule{&expr.Meta{Key: expr.MetaKeySKUID, Register: 1}} }

// countQuery is the only counter without a log beside it.
func countQuery() rule { return rule{&expr.Counter{}} }

// is matches a packet of this family.
func (f family) is() rule {
	return rule{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, equals([]byte{f.nfproto})}
}

// to matches a destination prefix of whole bytes.
func (f family) to(prefix netip.Prefix) rule {
	leading := prefix.Addr().AsSlice()[:prefix.Bits()/8]
	load := &expr.Payload{
		DestRegister: 1,
		Base:         expr.PayloadBaseNetworkHeader,
		Offset:       f.destinationOffset,
		Len:          uint32(len(leading)),
	}
	return slices.Concat(f.is(), rule{load, equals(leading)})
}

func (f family) from(addr netip.Addr) rule { return f.compareSource(expr.CmpOpEq, addr) }

// notFrom matches a packet of this family with another source.
func (f family) notFrom(addr netip.Addr) rule { return f.compareSource(expr.CmpOpNeq, addr) }

// compareSource finds the source just before the destination in a header.
func (f family) compareSource(op expr.CmpOp, addr netip.Addr) rule {
	source := addr.AsSlice()
	size := uint32(len(source))
	return slices.Concat(f.is(), rule{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.destinationOffset - size, Len: size},
		&expr.Cmp{Op: op, Register: 1, Data: source},
	})
}

// tproxy hands a packet to the listener on a port of the gateway. If there is none, the next rule applies.
func (f family) tproxy(port uint16) rule {
	return slices.Concat(rule{
		&expr.Immediate{Register: 1, Data: f.gateway.AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.TProxy{Family: f.nfproto, RegAddr: 1, RegPort: 2},
	}, accept())
}

// logAndCount names its counter by the log prefix.
func logAndCount(counter event.Proto) rule {
	return rule{
		&expr.Log{Key: 1<<unix.NFTA_LOG_GROUP | 1<<unix.NFTA_LOG_PREFIX, Group: logGroup, Data: []byte(counter)},
		&expr.Counter{},
	}
}

func logAndReject(counter event.Proto) rule {
	return append(logAndCount(counter), &expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH})
}

func table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyINet, Name: tableName}
}

func hasTable(conn *nftables.Conn) bool {
	_, err := conn.ListTableOfFamily(tableName, nftables.TableFamilyINet)
	return err == nil
}

// loadRules replaces any earlier table in one transaction.
func loadRules(conn *nftables.Conn, chains []chain) error {
	if hasTable(conn) {
		conn.DelTable(table())
	}
	added := conn.AddTable(table())
	for _, c := range chains {
		addedChain := conn.AddChain(&nftables.Chain{
			Table:    added,
			Name:     c.name,
			Type:     nftables.ChainTypeFilter,
			Hooknum:  c.hook,
			Priority: c.priority,
			Policy:   &c.policy,
		})
		for _, r := range c.rules {
			conn.AddRule(&nftables.Rule{Table: added, Chain: addedChain, Exprs: r})
		}
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("load the nftables rules: %w", err)
	}
	return nil
}

// readCounters returns some chains' counters, and how many rules the kernel holds in
// them. Those of refused packets are summed by the log prefix beside them.
func readCounters(conn *nftables.Conn, chainNames ...string) (response, error) {
	var rules []*nftables.Rule
	for _, name := range chainNames {
		ofChain, err := conn.GetRules(table(), &nftables.Chain{Name: name})
		if err != nil {
			return response{}, fmt.Errorf("read back the nftables rules: %w", err)
		}
		rules = append(rules, ofChain...)
	}
	read := response{Rules: len(rules), Counters: make(map[event.Proto]uint64)}
	for _, r := range rules {
		var prefix event.Proto
		for _, e := range r.Exprs {
			switch e := e.(type) {
			case *expr.Log:
				prefix = event.Proto(e.Data)
			case *expr.Counter:
				if prefix == "" {
					read.Queries += e.Packets
				} else {
					read.Counters[prefix] += e.Packets
				}
			}
		}
	}
	return read, nil
}
