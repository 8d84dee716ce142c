package ruleset

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/postern/postern/event"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func rule(pattern string) Rule { return Rule{Pattern: must(ParsePattern(pattern))} }

func target(text string) Target { return must(ParseTarget(text, 443)) }

func outcome(d Decision) string { return string(d.Verdict) + " " + string(d.Reason) }

func TestZeroValuesDeny(t *testing.T) {
	var set Set
	if set.Connect(target("a.test")).Allowed() || set.Lookup(target("a.test").Host).Allowed() || (Decision{}).Allowed() || (Pattern{}).MatchesHost(Host{}) {
		t.Error("a zero value allows")
	}
	if must(New(Config{Audit: true})).Connect(Target{}).Allowed() {
		t.Error("the zero target is allowed")
	}
}

func TestAddressCheck(t *testing.T) {
	corp := rule("corp.test")
	corp.Addresses = []netip.Prefix{netip.MustParsePrefix("10.20.0.0/16")}
	everywhere := rule("all.test")
	everywhere.Addresses = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	own := func(addr netip.Addr) bool { return addr == netip.MustParseAddr("198.51.100.2") }
	for _, audit := range []bool{false, true} {
		set := must(New(Config{
			Allow: []Rule{rule("a.test"), corp, everywhere, rule("192.168.1.0/24:443"), rule("172.16.0.1:22")},
			Deny:  []Pattern{rule("203.0.113.128/25").Pattern}, Audit: audit, SyntheticRange: netip.MustParsePrefix("192.0.2.0/24"),
		}))
		for want, cases := range map[string]map[string][]string{
			"allow ": {"a.test": {"203.0.113.7", "2001:db8::1", "64:ff9b::cb00:7107", "192.168.1.9"}, "corp.test": {"10.20.3.4"}, "all.test": {"10.1.1.1", "198.51.100.2"}},
			"deny private_address": {
				"a.test": {
					"127.0.0.1", "::1", "0.0.0.0", "0.1.2.3", "::", "10.20.3.4", "172.16.0.1", "100.64.0.1", "169.254.7.7", "224.0.0.1", "255.255.255.255",
					"198.18.0.5", "192.0.2.5", "192.0.0.1", "198.51.100.2", "fd00::1", "fe80::1", "fe80::1%eth0", "ff02::1", "fec0::1", "::ffff:10.0.0.1", "::10.0.0.1",
					"64:ff9b::a00:1", "64:ff9b::c633:6402", "64:ff9b:1::1", "2002:a00:1::", "2001::f5ff:fffe", "::ffff:0:a00:1",
				},
				"corp.test": {"10.21.0.1"},
				"all.test":  {"127.0.0.2", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1", "2002:7f00:1::"},
			},
			"deny deny_rule": {"a.test": {"203.0.113.200", "64:ff9b::cb00:71c8"}},
		} {
			for host, addrs := range cases {
				for _, addr := range addrs {
					if got := outcome(set.Dial(target(host), netip.MustParseAddr(addr), own)); got != want {
						t.Errorf("audit %v: %s at %s: %s, want %s", audit, host, addr, got, want)
					}
				}
			}
		}
	}
}

func TestOnlyHostPortsReachTheHost(t *testing.T) {
	set := must(New(Config{Allow: []Rule{rule("*.internal:81"), rule("0.0.0.0/0:81"), rule("[::/0]:81")}, HostPorts: []uint16{80}, Audit: true}))
	for _, host := range []string{HostName, ProxyName, "localhost", "a.localhost", "127.9.9.9", "0", "[::1]", "[::]"} {
		if got := outcome(set.Connect(target(host + ":81"))); got != "deny localhost" {
			t.Errorf("%s: %s", host, got)
		}
	}
	if !set.Dial(target(HostName+":80"), netip.IPv6Loopback(), nil).Allowed() {
		t.Error("the host port is refused")
	}
	for _, pattern := range []string{"localhost", "*.localhost", "127.0.0.0/8", "[::1]:80", HostName + ":80"} {
		if _, err := New(Config{Allow: []Rule{rule(pattern)}}); err == nil {
			t.Errorf("%s is accepted as a rule", pattern)
		}
	}
}

func TestRequest(t *testing.T) {
	read, socket := rule("api.test"), rule("api.test")
	read.Methods, read.Paths = []string{"GET"}, []string{"/repos/acme/**", "/v*/ping"}
	socket.Paths, socket.Upgrade = []string{"/socket"}, true
	set := must(New(Config{Allow: []Rule{rule("*.test"), rule("api.test"), read, socket}}))
	for want, requests := range map[string][]Request{
		"allow ":        {{"GET", "/repos/acme", false}, {"GET", "/repos/acme/a/b%2Fc", false}, {"GET", "/v2/ping", false}, {"GET", "/socket", true}, {"GET", "/repos/acme/..a", false}},
		"deny method":   {{"POST", "/repos/acme/a", false}, {"get", "/v2/ping", false}},
		"deny protocol": {{"GET", "/v2/ping", true}},
		"deny path": {
			{"GET", "/repos/acmex", false}, {"GET", "/v2/x/ping", false}, {"GET", "/repos/%61cme/a", false}, {"GET", "*", false}, {"GET", "/repos/acme/../b", false},
			{"GET", "/repos/acme/%2e%2E/b", false}, {"GET", "/repos/acme/..%2fb", false}, {"GET", "/repos/acme/%252e%252e/b", false},
			{"GET", "/repos/acme/..;/b", false}, {"GET", `/repos/acme/a\..\b`, false}, {"GET", "/repos/acme/%25zz/%252e%252e", false},
		},
	} {
		for _, req := range requests {
			if got := outcome(set.Request(target("api.test"), req)); got != want {
				t.Errorf("%v: %s, want %s", req, got, want)
			}
		}
	}
	if set.Request(target("other.test"), Request{"POST", "/", true}).Verdict != event.Allow || set.Inspects(target("other.test").Host) || !set.Inspects(target("api.test").Host) {
		t.Error("one host's limits apply to another")
	}
}

func largeSet(size int) *Set {
	var config Config
	for i := range size / 2 {
		config.Allow = append(config.Allow, rule(fmt.Sprintf("*.site%d.test", i)), rule(fmt.Sprintf("10.%d.%d.0/24", i>>8, i&255)))
	}
	return must(New(config))
}

func TestDecisionsDoNotAllocate(t *testing.T) {
	set, targets := largeSet(100), []Target{target("a.b.site3.test"), target("unknown.test"), target("10.0.3.4")}
	if allocations := testing.AllocsPerRun(100, func() {
		for _, t := range targets {
			set.Connect(t)
			set.Lookup(t.Host)
		}
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
