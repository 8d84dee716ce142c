package suggest

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/ruleset"
)

// A kept rule that lost one of its limits would grant more than it did.
func TestAKeptRuleKeepsEveryKey(t *testing.T) {
	const text = `network: {allow: [
		{host: a.test, addresses: 10.0.0.0/8, methods: GET, paths: /a, inspect: on, upgrade: on, records: SRV},
		{host: b.test, protocol: tcp},
		{host: c.test, git: {repos: a/b, push: 'agent/*'}, graphql: [], follow_redirects: true},
		{host: d.test, git: {repos: a/b}}]}`
	ran, err := policy.Parse("ran", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for field := range reflect.TypeFor[ruleset.Rule]().Fields() {
		setsIt := func(rule ruleset.Rule) bool { return !reflect.ValueOf(rule).FieldByIndex(field.Index).IsZero() }
		if field.Name != "Fallback" && !slices.ContainsFunc(ran.Network.Allow, setsIt) { // no file can set that
			t.Errorf("one of this test's rules must set %s too", field.Name)
		}
	}
	s, err := New(ran)
	if err != nil {
		t.Fatal(err)
	}
	for _, host := range []string{"a.test", "b.test", "c.test", "d.test"} {
		s.Add(event.Event{Verdict: event.Allow, Host: host, Rule: host, Amounts: event.Amounts{Count: 1}})
	}
	suggested, err := policy.Parse("suggested", s.YAML("id", policy.Policy{}))
	if err != nil || !reflect.DeepEqual(suggested.Network.Allow, ran.Network.Allow) {
		t.Errorf("got %q (%v), want %q", suggested.Grants(), err, ran.Grants())
	}
}

func TestAUsedPortKeepsItsKey(t *testing.T) {
	s, err := New(policy.Policy{Network: policy.Network{HostPorts: []uint16{1, 2}, LocalhostPorts: []uint16{3, 4}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, port := range []uint16{1, 3} {
		s.Add(event.Event{Verdict: event.Allow, Host: ruleset.HostName, Port: port, Amounts: event.Amounts{Count: 1}})
	}
	if got := string(s.YAML("id", policy.Policy{})); !strings.Contains(got, "  host_ports: [1]\n  localhost_ports: [3]\n") {
		t.Error(got)
	}
}

func TestWhatAPresetHidesIsNotRepeated(t *testing.T) {
	s, err := New(policy.Policy{Filesystem: policy.Filesystem{Hide: []string{".env", "/login"}}})
	if err != nil {
		t.Fatal(err)
	}
	presets := policy.Policy{Filesystem: policy.Filesystem{Hide: []string{"/login"}}}
	if got := string(s.YAML("id", presets)); !strings.Contains(got, `hide: [".env"]`) {
		t.Error(got)
	}
}

// Whatever the task puts in an event, the result parses and adds at most one rule, for one host.
func FuzzTaskTextStaysText(f *testing.F) {
	for _, text := range []string{"a.test", "null", "*.a.test", "a\n    - b.test", "a\u2028    - b.test", "\u0085\x1b\xff", "::1", "10.0.0.0/8"} {
		f.Add(text, text, uint16(22))
	}
	f.Fuzz(func(t *testing.T, host, exe string, port uint16) {
		s, err := New(policy.Policy{})
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{host, "ok.test"} {
			s.Add(event.Event{
				Verdict: event.Deny, Proto: event.TCP, Reason: event.NotAllowed, Host: name, Port: port,
				Process: event.Process{Exe: exe}, Amounts: event.Amounts{Count: 1},
			})
		}
		text := s.YAML(exe, policy.Policy{})
		p, err := policy.Parse("suggested", text)
		if n := len(p.Network.Allow); err != nil || n < 1 || n > 2 {
			t.Fatalf("%v\n%s", err, text)
		}
		for _, rule := range p.Network.Allow {
			if prefix := rule.Pattern.Range(); rule.Pattern.IsWildcard() || prefix.IsValid() && !prefix.IsSingleIP() {
				t.Fatalf("it allows %s", rule.Pattern)
			}
		}
	})
}

func TestAToolsRefusalWidensThatToolAndNoOther(t *testing.T) {
	const text = `
network: {allow: ['*.a.test', unused.test, {host: '*.b.test', methods: GET}]}
limits: {memory: 4G, cpus: 0.5, timeout: 30m}
tier: vm
tools:
  - {name: one, commands: [npm ci], network: {allow: {host: x.a.test, methods: GET}, deny: no.test}, filesystem: {hide: keys}, localhost: shared}
  - {name: two, commands: pip}
  - {name: brought, commands: uv}`
	ran, err := policy.Parse("ran", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	s, err := New(ran)
	if err != nil {
		t.Fatal(err)
	}
	for _, host := range []string{"new.test", "runs.b.test"} {
		s.Add(event.Event{Verdict: event.Deny, Proto: event.DNS, Reason: event.NotAllowed, Host: host, Tool: "one", Amounts: event.Amounts{Count: 1}})
	}
	yaml := s.YAML("id", policy.Policy{Tools: ran.Tools[2:]})
	suggested, err := policy.Parse("suggested", yaml)
	if err != nil {
		t.Fatalf("%v\n%s", err, yaml)
	}
	want := []string{"+ allow new.test", "+ tool one: allow new.test", "+ tool one: allow runs.b.test", "- allow unused.test", "- tool brought: runs uv"}
	got := strings.Join(strings.Fields(strings.Join(policy.Changes(ran, suggested), " ")), " ")
	if _, err := suggested.ForTool("one"); err != nil || got != strings.Join(want, " ") {
		t.Errorf("got %s (%v)\n%s", got, err, yaml)
	}
}
