package policy

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/ruleset"
)

func parseTarget(t *testing.T, text string) ruleset.Target {
	t.Helper()
	target, err := ruleset.ParseTarget(text, 0)
	must(t, err)
	return target
}

// runnable parses a policy, and gives it the defaults that loading would.
func runnable(t *testing.T, text string) Policy {
	t.Helper()
	p, err := Parse("test.yaml", []byte(text))
	must(t, err)
	p.Network.SyntheticRange = netip.MustParsePrefix(defaultSyntheticRange)
	return p
}

// amend returns the rules with one more, and what checkAmendment says of it.
func amend(t *testing.T, p Policy, text string) (*ruleset.Set, error) {
	t.Helper()
	rule, err := ParseRule(text)
	must(t, err)
	p.Network.Allow = append(slices.Clip(p.Network.Allow), rule)
	rules, err := p.Ruleset(false)
	must(t, err)
	return rules, checkAmendment(p, rule.Pattern)
}

func TestAmendments(t *testing.T) {
	const cannotLift = "with limits that a live rule cannot lift"
	for _, c := range []struct{ network, added, want string }{
		{`allow: [{host: "*.example.com:80", methods: [GET]}]`, "a.example.com", "postern allow a.example.com:443"},
		{`allow: [{host: "*.example.com:80", methods: [GET]}]`, "a.example.com:443", ""},
		{`allow: [{host: "*.example.com:443", paths: [/x]}]`, "*.a.example.com", "postern allow '*.a.example.com:80'"},
		{`allow: [{host: "*.example.com", methods: [GET]}]`, "a.example.com", cannotLift},
		{`allow: [{host: "*.example.com", methods: [GET]}]`, "example.com", ""},
		{`allow: [{host: "*.example.com", methods: [GET]}]`, "a.example.com:22", ""},
		{`allow: [{host: "**.example.com", methods: [GET]}]`, "example.com", cannotLift},
		{`allow: [{host: a.example.com, methods: [GET]}]`, "a.example.com", cannotLift + "\nChange the policy"},
		{`allow: [{host: "a.example.com:80", methods: [GET]}]`, "a.example.com", ""},
		{`allow: [{host: any.example.com, methods: [GET]}]`, "*.example.com", ""},
		{`allow: [{host: "*.corp.test", addresses: [10.0.0.0/8]}]`, "git.corp.test", "would take away"},
		{`allow: [{host: 203.0.113.0/24, methods: [GET]}], deny: [203.0.113.8]`, "203.0.113.8/29", cannotLift},
		{`allow: [{host: "[2001:db8::/32]:80", methods: [GET]}]`, "2001:db8::1", "postern allow '[2001:db8::1]:443'"},
		{`deny: ["*.example.com"]`, "a.example.com", "deny always wins"},
		{`deny: ["*.example.com"]`, "*.a.example.com", "deny always wins"},
		{``, "a.example.com:53", "own resolver"},
		{``, "198.18.0.7", "Allow the name"},
		{`deny: [203.0.113.0]`, "203.0.113.0/24", ""},
	} {
		_, err := amend(t, runnable(t, "network: {"+c.network+"}"), c.added)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(cure.Explain(err), c.want) {
			t.Errorf("%s, then %s: got %v, want %q", c.network, c.added, err, c.want)
		}
	}
}

func TestAmendmentLeavesAModelEndpointAlone(t *testing.T) {
	p := runnable(t, "models: {endpoints: [{host: api.test, api: openai}]}")
	if _, err := amend(t, p, "api.test"); err == nil {
		t.Error("the rule was taken, although the model's limits still hold")
	}
}

func TestDenialByTheModelSectionNamesItsSource(t *testing.T) {
	_, err := amend(t, runnable(t, "models: {egress: none}"), "api.openai.com")
	if err == nil || !strings.Contains(cure.Explain(err), "models.egress: none") {
		t.Errorf("got %v", err)
	}
}

// Whatever a live rule opens, it changes nothing for a host and port that were open before.
func TestAmendmentNeverChangesWhatWasAllowed(t *testing.T) {
	patterns := []string{
		"x.test", "*.x.test", "**.x.test", "a.x.test", "*.a.x.test", "**.a.x.test", "any.x.test", "b.a.x.test",
		"203.0.113.0/24", "203.0.113.8/29", "203.0.113.8", "203.0.113.9",
	}
	hosts := []string{"x.test", "a.x.test", "b.x.test", "any.x.test", "b.a.x.test", "c.a.x.test", "203.0.113.1", "203.0.113.8", "203.0.113.9", "203.0.113.10"}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func() string {
		return patterns[random.IntN(len(patterns))] + []string{"", "", ":80", ":443", ":22"}[random.IntN(5)]
	}
	var accepted, refused int
	for range 4000 {
		p := randomPolicy(t, random, pick)
		before, err := p.Ruleset(false)
		must(t, err)
		added := pick()
		after, err := amend(t, p, added)
		if err != nil {
			refused++
			if _, offered, found := strings.Cut(cure.Explain(err), "postern allow "); found {
				if _, err := amend(t, p, strings.Trim(offered, "'")); err != nil {
					t.Fatalf("the cure for %s is refused too under %+v: %v", added, p.Network, err)
				}
			}
			continue
		}
		accepted++
		for _, host := range hosts {
			for _, port := range []string{":22", ":80", ":443"} {
				target := parseTarget(t, host+port)
				if before.Connect(target).Allowed() && treatment(before, target) != treatment(after, target) {
					t.Fatalf("%s changes how %s is treated under %+v", added, target, p.Network)
				}
			}
		}
	}
	if accepted < 1000 || refused < 100 {
		t.Errorf("%d rules were accepted and %d refused, which tests too little", accepted, refused)
	}
}

func randomPolicy(t *testing.T, random *rand.Rand, pick func() string) Policy {
	var p Policy
	for range 1 + random.IntN(4) {
		rule, err := ParseRule(pick())
		must(t, err)
		switch kind := random.IntN(6); {
		case kind == 0:
			p.Network.Deny = append(p.Network.Deny, rule.Pattern)
			continue
		case kind == 1 && rule.Pattern.Name() != "":
			rule.Addresses = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
		case kind <= 3:
			rule.Methods = []string{"GET"}
		}
		p.Network.Allow = append(p.Network.Allow, rule)
	}
	return p
}

// treatment says whether a POST passes, and whether the host may be at a private address.
func treatment(rules *ruleset.Set, target ruleset.Target) [2]bool {
	post := rules.Request(target, ruleset.Request{Method: "POST", Path: "/"})
	private := rules.Dial(target, netip.MustParseAddr("10.0.0.1"), func(netip.Addr) bool { return false })
	return [2]bool{post.Allowed(), private.Allowed()}
}
