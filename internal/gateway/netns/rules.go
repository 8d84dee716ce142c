package netns

import (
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
//	    the resolver's reply       accept
//	    127.0.0.1 or ::1           accept
//	    tcp or udp, port 53        tproxy to the resolver
//	    local                      accept
//	    tcp                        tproxy to the proxy
//	    tcp ack from an alias      accept: a pod's server answers a client for whom a relay stands
//	    tcp                        reset: no listener, so Postern is gone
//	chain refuse (output, policy drop)
//	    a link other than lo       log, count, reject, if a program sent it
//	    tcp, 127.0.0.1 or ::1      accept
//	    the resolver's reply       accept
//	    udp port 53                count, accept
//	    local                      accept
//	    udp                        log, count, reject
//	    icmp | the rest            log, count, reject, if a program sent it
//
// A reply needs rules of its own because a program can bind its socket to any address.
//
// What is left to the policy is the kernel's own: "port unreachable" for the reply
// to a lookup that a program gave up, or the report that it joined a multicast
// group. The task attempted neither, so they are dropped and not recorded.
//
// Rejecting on output makes the task's send fail at once. Nothing here uses
// connection tracking, so a flood cannot fill the host's table.

const (
	tableName   = "postern"
	divertChain = "divert"
	refuseChain = "refuse"
	logGroup    = 80
	// replyMark is on the socket for the resolver's replies. To set a mark takes a capability.
	replyMark = 0x706f_0000
)

// rule is a list of matches and then actions. Parts of rules have the same type, and are concatenated.
type rule = []expr.Any

type chain struct {
	name     string
	hook     *nftables.ChainHook
	priority *nftables.ChainPriority
	// policy decides on a packet that no rule has decided on.
	policy nftables.ChainPolicy
	rules  []rule
}

// boxChains applies the rules in first to a packet that is sent, before its own.
func boxChains(families []family, first ...rule) []chain {
	// No route leads to the stub, but a program can bind its socket to that link.
	refuse := []rule{
		slices.Concat(notLoopback(expr.MetaKeyOIF), protocol(unix.IPPROTO_UDP), logAndReject(event.UDP)),
		slices.Concat(notLoopback(expr.MetaKeyOIF), fromProgram(), logAndReject(event.IP)),
	}
	refuse = slices.Concat(first, refuse, refuseRules(families))
	return []chain{newDivertChain(divertRules(families)), newRefuseChain(refuse)}
}

func newDivertChain(rules []rule) chain {
	return chain{divertChain, nftables.ChainHookPrerouting, nftables.ChainPriorityMangle, nftables.ChainPolicyDrop, rules}
}

func newRefuseChain(rules []rule) chain {
	return chain{refuseChain, nftables.ChainHookOutput, nftables.ChainPriorityMangle, nftables.ChainPolicyDrop, rules}
}

func divertRules(families []family) []rule {
	rules := []rule{slices.Concat(isReply(), accept())}
	for _, f := range families {
		rules = append(rules,
			slices.Concat(f.to(single(f.localhost)), accept()),
			slices.Concat(f.is(), protocol(unix.IPPROTO_UDP), toPort(53), f.tproxy(f.ports.dnsQuery)),
			slices.Concat(f.is(), protocol(unix.IPPROTO_TCP), toPort(53), f.tproxy(f.ports.dnsStream)),
		)
		rules = append(rules, f.acceptLocal()...)
		rules = append(rules, slices.Concat(f.is(), protocol(unix.IPPROTO_TCP), f.tproxy(f.ports.proxy)))
		for _, addr := range f.aliases {
			rules = append(rules, slices.Concat(f.from(addr), tcpFlags(flagACK, flagACK), accept()))
		}
	}
	return append(rules, slices.Concat(protocol(unix.IPPROTO_TCP), reset()))
}

func refuseRules(families []family) []rule {
	rules := []rule{
		slices.Concat(protocol(unix.IPPROTO_TCP), accept()),
	}
	for _, f := range families {
		rules = append(rules, slices.Concat(f.to(single(f.localhost)), accept()))
	}
	rules = append(rules,
		slices.Concat(isReply(), accept()),
		slices.Concat(protocol(unix.IPPROTO_UDP), toPort(53), countQuery(), accept()),
	)
	for _, f := range families {
		rules = append(rules, f.acceptLocal()...)
	}
	return append(rules,
		slices.Concat(protocol(unix.IPPROTO_UDP), logAndReject(event.UDP)),
		slices.Concat(protocol(unix.IPPROTO_ICMP), fromProgram(), logAndReject(event.ICMP)),
		slices.Concat(protocol(unix.IPPROTO_ICMPV6), fromProgram(), logAndReject(event.ICMP)),
		slices.Concat(fromProgram(), logAndReject(event.IP)),
	)
}

func (f family) acceptLocal() []rule {
	rules := []rule{
		slices.Concat(f.to(single(f.own)), accept()),
	}
	if f.loopback != single(f.localhost) { // That one is accepted earlier.
		rules = append(rules, slices.Concat(f.to(f.loopback), accept()))
	}
	for _, addr := range f.aliases {
		rules = append(rules, slices.Concat(f.to(single(addr)), accept()))
	}
	return rules
}
