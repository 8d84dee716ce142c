package dnsguard

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

func TestSearchForAnAllowedNameIsNoDenial(t *testing.T) {
	f := newFixture(t, "db:5432", "good.test", "wiki", "wiki.corp.test")
	f.Search = SearchDomains(strings.NewReader("search old.test\nsearch Corp.Test. . dns.podman\n"))
	if !slices.Equal(f.Search, []string{"corp.test", "dns.podman"}) {
		t.Errorf("the search list is %q", f.Search)
	}
	for name, want := range map[string]string{
		"db.corp.test.":                   "NXDOMAIN",
		"good.test.dns.podman.":           "NXDOMAIN",
		"box.corp.test.":                  "NXDOMAIN",
		"_http._tcp.good.test.corp.test.": "NXDOMAIN",
		"wiki.corp.test.":                 "NOERROR (allow )",
		"cache.corp.test.":                "NXDOMAIN (deny not_allowed)",
		"data.db.corp.test.":              "NXDOMAIN (deny not_allowed)",
		"db.old.test.":                    "NXDOMAIN (deny not_allowed)",
		"corp.test.":                      "NXDOMAIN (deny not_allowed)",
	} {
		if got := f.ask(name, dns.TypeAAAA); got != want {
			t.Errorf("%s: %s, want %s", name, got, want)
		}
	}
}

func TestInAPodAWildcardAnswersOnlyForNamesThatExist(t *testing.T) {
	f := newFixture(t, "*.svc.k", "named.ns.svc.k", "*.good.test", "db")
	f.Search = []string{"svc.k", "k"}
	var asked []string
	f.Outside = &Outside{Exists: func(_ context.Context, host ruleset.Host) (bool, error) {
		asked = append(asked, host.Name())
		if host.Name() == "broken.svc.k" {
			return false, errors.New("no answer")
		}
		return host.Name() == "web.ns.svc.k", nil
	}}
	for name, want := range map[string]string{
		"web.ns.svc.k.":       "NOERROR (allow )",
		"example.test.svc.k.": "NXDOMAIN (allow )",
		"broken.svc.k.":       "SERVFAIL (error )",
		"named.ns.svc.k.":     "NOERROR (allow )",
		"a.good.test.":        "NOERROR (allow )",
		"a.good.test.k.":      "NXDOMAIN",
		"db.k.":               "NXDOMAIN (deny not_allowed)",
	} {
		if got := f.ask(name, dns.TypeAAAA); got != want {
			t.Errorf("%s: %s, want %s", name, got, want)
		}
	}
	for range maxConfirming {
		f.Limits.confirming <- struct{}{}
	}
	if got := f.ask("other.svc.k.", dns.TypeA); got != "SERVFAIL (deny limit)" {
		t.Errorf("in a flood: %s", got)
	}
	slices.Sort(asked)
	if !slices.Equal(asked, []string{"broken.svc.k", "example.test.svc.k", "web.ns.svc.k"}) {
		t.Errorf("these names went outside: %q", asked)
	}
}

func TestInAPodNoCandidateIsAskedAbout(t *testing.T) {
	f := newFixture(t)
	f.Search = []string{"ns.svc.k", "svc.k", "k"}
	f.Outside = new(Outside)
	f.Unlisted = event.SinkFunc(func(event.Event) {})
	for name, want := range map[string]string{
		"web.ns.svc.k.": "NXDOMAIN (deny not_allowed)",
		"web.k.":        "NXDOMAIN (deny not_allowed)",
		"web.":          "NOERROR",
	} {
		if got := f.ask(name, dns.TypeAAAA); got != want {
			t.Errorf("%s: %s, want %s", name, got, want)
		}
	}
}

func FuzzSearchDomains(f *testing.F) {
	for _, seed := range []string{"search a.test b\n", "domain\noptions ndots:", "search . \x1b[2J 10.0.0.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		domains := SearchDomains(strings.NewReader(text))
		if len(domains) > 32 || slices.Contains(domains, "") {
			t.Errorf("got %q", domains)
		}
		for _, domain := range domains {
			if host, err := ruleset.ParseHost(domain); err != nil || host.Name() != domain {
				t.Errorf("%q is not a name in canonical form", domain)
			}
		}
	})
}
