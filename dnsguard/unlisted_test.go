package dnsguard

import (
	"fmt"
	"testing"

	"github.com/miekg/dns"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

func TestUnlistedNamesResolveForAQuestion(t *testing.T) {
	f := newFixture(t)
	denied, _ := ruleset.ParsePattern("denied.test")
	rules, _ := ruleset.New(ruleset.Config{Deny: []ruleset.Pattern{denied}})
	f.Rules = func() *ruleset.Set { return rules }
	f.Search = []string{"corp.test"}
	f.Unlisted = event.SinkFunc(func(e event.Event) {
		e.Verdict = "held"
		f.events = append(f.events, e)
	})
	for _, c := range []struct {
		name string
		kind uint16
		want string
	}{
		{"new.test.", dns.TypeA, "NOERROR 198.18.0.3 (held not_allowed)"},
		{"new.test.", dns.TypeAAAA, "NOERROR (held not_allowed)"},
		{"_http._tcp.new.test.", dns.TypeSRV, "NOERROR (held not_allowed)"},
		{"_db._tcp.new.test.", dns.TypeSRV, "NXDOMAIN (deny not_allowed)"},
		{"new.test.", dns.TypeTXT, "NXDOMAIN (deny not_allowed)"},
		{"new.test.corp.test.", dns.TypeA, "NXDOMAIN (deny not_allowed)"},
		{"wiki.corp.test.", dns.TypeAAAA, "NOERROR (held not_allowed)"},
		{"denied.test.", dns.TypeA, "NXDOMAIN (deny deny_rule)"},
	} {
		if got := f.ask(c.name, c.kind); got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.name, dns.TypeToString[c.kind], got, c.want)
		}
	}

	var last string
	for i := range 40 { // more than an eighth of the pool
		last = f.ask(fmt.Sprintf("n%d.test.", i), dns.TypeA)
	}
	if last != "NXDOMAIN (deny not_allowed)" {
		t.Errorf("past the share of unlisted names, got %q", last)
	}
}
