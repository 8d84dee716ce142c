package ruleset

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

// naiveRule is a rule as a person reads it, matched without any index.
type naiveRule struct{ host, port string }

// specificity is -1 if the rule does not cover the host.
func (r naiveRule) specificity(host string) int {
	if prefix, err := netip.ParsePrefix(r.host); err == nil {
		if addr, err := netip.ParseAddr(host); err == nil && prefix.Contains(addr) {
			return prefix.Bits()
		}
		return -1
	}
	base := strings.TrimLeft(r.host, "*.")
	switch {
	case r.host == host:
		return 1000
	case r.host == "**."+host, base != r.host && strings.HasSuffix(host, "."+base):
		return len(base)
	}
	return -1
}

func naiveDecide(allow, deny []naiveRule, host, port string) (outcome string, specificity int) {
	for _, r := range deny {
		if r.specificity(host) >= 0 && (r.port == "" || r.port == port) {
			return "deny deny_rule", -1
		}
	}
	outcome, specificity = "deny not_allowed", -1
	if !strings.HasSuffix(host, "test") {
		outcome = "deny direct_ip"
	}
	for _, r := range allow {
		switch s := r.specificity(host); {
		case s >= 0 && (r.port == port || r.port == "" && (port == ":80" || port == ":443")):
			outcome, specificity = "allow ", max(specificity, s)
		case s >= 0 && specificity < 0:
			outcome = "deny port"
		}
	}
	return outcome, specificity
}

func TestMatcherAgreesWithNaive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(items ...string) string { return items[random.IntN(len(items))] }
	name := func() string { return pick("", "", "a.", "b.") + pick("", "a.", "b.", "ab.") + "test" }
	ports := []string{":80", ":443", ":22"}
	rules := func(count int) (naive []naiveRule, parsed []Rule) {
		for range count {
			r := naiveRule{pick("", "*.", "**.") + name(), pick(append(ports, "", "")...)}
			if random.IntN(4) == 0 {
				r.host = pick("10.0.0.0/8", "10.1.0.0/16", "10.1.0.4/31", "2001:db8::/32")
			}
			naive, parsed = append(naive, r), append(parsed, rule(r.host+r.port))
		}
		return naive, parsed
	}
	for range 2000 {
		allow, allowRules := rules(random.IntN(8))
		deny, denyRules := rules(random.IntN(3))
		config := Config{Allow: allowRules}
		for _, r := range denyRules {
			config.Deny = append(config.Deny, r.Pattern)
		}
		set := must(New(config))
		slices.Reverse(config.Allow)
		slices.Reverse(config.Deny)
		reversed := must(New(config))

		host := pick(name(), name(), name(), pick("10.1.0.5", "10.1.9.9", "10.2.0.1", "11.0.0.1", "2001:db8::1"))
		anyPort := false
		for _, port := range ports {
			to := Target{Host: must(ParseHost(host)), Port: target("x" + port).Port}
			want, specificity := naiveDecide(allow, deny, host, port)
			got := set.Connect(to)
			decider, _, _ := cutPort(got.Rule.String())
			if decider, _ = unbracket(decider); outcome(got) != want || got.Allowed() && (naiveRule{host: decider}).specificity(host) != specificity {
				t.Fatalf("allow %v, deny %v: %s is %s by %v, want %s", allow, deny, to, outcome(got), got.Rule, want)
			}
			if other := reversed.Connect(to); other != got {
				t.Fatalf("allow %v, deny %v: the order changes %s from %v to %v", allow, deny, to, got, other)
			}
			anyPort = anyPort || got.Allowed()
		}
		if h := must(ParseHost(host)); h.Name() != "" && set.Lookup(h).Allowed() != anyPort {
			t.Fatalf("allow %v, deny %v: %s has an allowed port: %v, but its lookup is %v", allow, deny, host, anyPort, set.Lookup(h))
		}
	}
}
