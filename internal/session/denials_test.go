package session

import (
	"net/netip"
	"testing"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/cluster"
	"github.com/postern/postern/ruleset"
)

func TestAWideRangeLeavesANodesRefusalStanding(t *testing.T) {
	node := netip.MustParseAddr("10.1.0.1")
	network, err := cluster.New([]byte("nameserver 10.96.0.10"), nil, func(addr netip.Addr) (bool, bool) { return false, addr == node })
	if err != nil {
		t.Fatal(err)
	}
	for rule, want := range map[string]bool{"10.0.0.0/8": false, "10.1.0.1:443": true} {
		pattern, err := ruleset.ParsePattern(rule)
		if err != nil {
			t.Fatal(err)
		}
		rules, err := ruleset.New(ruleset.Config{Allow: []ruleset.Rule{{Pattern: pattern}}})
		if err != nil {
			t.Fatal(err)
		}
		for _, reason := range []event.Reason{event.DirectIP, event.PrivateAddress} {
			denial := event.Event{Verdict: event.Deny, Reason: reason, Proto: event.TCP, IP: node, Port: 443}
			if got := isAllowedNow(denial, rules, network); got != want {
				t.Errorf("%s under %s: allowed is %t", reason, rule, got)
			}
			if !isAllowedNow(denial, rules, nil) {
				t.Errorf("%s under %s still stands outside a pod", reason, rule)
			}
		}
	}
}
