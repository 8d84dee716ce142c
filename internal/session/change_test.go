package session

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/xdg"
	"github.com/postern/postern/ruleset"
)

func allowsConnection(t *testing.T, rules *ruleset.Set, text string) bool {
	t.Helper()
	target, err := ruleset.ParseTarget(text, 0)
	must(t, err)
	return rules.Connect(target).Allowed()
}

// beginLoaded starts a session as a command does, with the text as the user's policy.
func beginLoaded(t *testing.T, policyText string) (*Session, policy.Sources) {
	t.Helper()
	sources := policy.Sources{Dirs: xdg.Dirs{Home: t.TempDir(), Config: t.TempDir(), State: t.TempDir()}, Workspace: t.TempDir()}
	must(t, os.WriteFile(policy.UserFile(sources.Dirs), []byte(policyText), 0o600))
	p, err := policy.Load(sources)
	must(t, err)
	options := Options{Dirs: sources.Dirs, Workspace: sources.Workspace, Policy: p, Stderr: io.Discard, Limits: gateway.NewLimits()}
	s, err := Begin(options, record.ModeRun, []string{"task"})
	must(t, err)
	t.Cleanup(func() {
		_, err := s.End(0, nil)
		must(t, err)
	})
	return s, sources
}

func wantFailure(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(cure.Explain(err), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

func listenOnLoopback(t *testing.T) (net.Listener, string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener, fmt.Sprint(netip.MustParseAddrPort(listener.Addr().String()).Port())
}

func TestAChangeIsTakenWholeOrNotAtAll(t *testing.T) {
	s, sources := beginLoaded(t, "network: {deny: [never.test]}")
	defer s.live.ports.leadTo(Network{Published: new(publish.Ports)}, s.limits.Published)()
	s.live.onChange(func(change control.Change) { t.Errorf("%+v was announced", change) })
	_, busy := listenOnLoopback(t)
	released, free := listenOnLoopback(t)
	released.Close()
	refuses := func(change control.Change, words string) {
		t.Helper()
		change.Allow = append([]string{"a.test"}, change.Allow...)
		change.HostPorts = append([]string{"5432"}, change.HostPorts...)
		change.Save = true
		_, err := s.Change(t.Context(), change)
		wantFailure(t, err, words)
	}
	refuses(control.Change{Allow: []string{"b.test,never.test"}}, "nothing was added, because of never.test")
	refuses(control.Change{Allow: []string{"a b"}}, "no spaces")
	refuses(control.Change{HostPorts: []string{"0"}}, "from 1 to 65535")
	refuses(control.Change{Publish: []string{free + "," + busy}}, "cannot publish port "+busy)
	refuses(control.Change{Publish: []string{free + ":1," + free + ":2"}}, "leads to port 1")
	refuses(control.Change{Tool: "absent"}, "there is no tool")
	saved, err := filepath.Glob(filepath.Join(sources.Dirs.State, "saved-rules", "*"))
	if err != nil || len(saved) > 0 {
		t.Errorf("%v were saved (%v)", saved, err)
	}
	must(t, os.WriteFile(filepath.Join(sources.Dirs.State, "saved-rules"), nil, 0o600))
	refuses(control.Change{Publish: []string{free}}, "save the project's rules")

	rules := s.live.rules.Load()
	if allowsConnection(t, rules, "a.test:443") || allowsConnection(t, rules, ruleset.HostName+":5432") || len(recorded(t, s).Additions()) > 0 {
		t.Error("a part of a refused change is in force, or in the record")
	}
	again, err := net.Listen("tcp", "127.0.0.1:"+free)
	must(t, err)
	again.Close()
}

func TestAToolIsWidenedOnlyByName(t *testing.T) {
	s, sources := beginLoaded(t, `
network: {allow: [{host: read.test, methods: [GET]}, "*.wide.test"]}
tools:
  - {name: fetch, commands: [curl], network: {allow: [{host: "*.wide.test", methods: [GET]}], deny: [not.test]}}
  - {name: other, commands: [wget]}`)
	fetch := s.live.rulesFor("fetch")
	for _, change := range []control.Change{
		{Allow: []string{"run.test"}},
		{Allow: []string{"both.test,read.test"}, HostPorts: []string{"5432"}, Tool: "fetch", Save: true},
	} {
		_, err := s.Change(t.Context(), change)
		must(t, err)
	}
	_, err := s.Change(t.Context(), control.Change{Allow: []string{"not.test"}, Tool: "fetch"})
	wantFailure(t, err, "deny always wins")
	_, err = s.Change(t.Context(), control.Change{Allow: []string{"a.wide.test"}, Tool: "fetch"})
	wantFailure(t, err, "cannot lift")

	later, err := policy.Load(sources)
	must(t, err)
	saved, err := enforcement{policy: later}.rulesOf("fetch")
	must(t, err)
	targets := []string{"run.test:443", "both.test:443", "read.test:443", ruleset.HostName + ":5432", "not.test:443"}
	for name, c := range map[string]struct {
		rules *ruleset.Set
		want  string
	}{
		"the run":          {s.live.rulesFor("")(), "yyyyn"},
		"the tool":         {fetch(), "nyyyn"},
		"the tool, later":  {saved, "nyyyn"},
		"another tool":     {s.live.rulesFor("other")(), "nnnnn"},
		"a tool it is not": {s.live.rulesFor("absent")(), "nnnnn"},
	} {
		for i, target := range targets {
			if got := allowsConnection(t, c.rules, target); got != (c.want[i] == 'y') {
				t.Errorf("%s: %s is allowed: %v", name, target, got)
			}
		}
		limited, _ := ruleset.ParseTarget("read.test", 443)
		if c.rules.Request(limited, ruleset.Request{Method: "POST", Path: "/"}).Allowed() {
			t.Errorf("%s: the run's limit was lifted", name)
		}
	}
}

func TestForecast(t *testing.T) {
	p := parsePolicy(t, `network: {allow: ["*.test", "*.test:5432", 10.0.0.9], deny: [8.8.4.4]}`)
	rules, err := p.Ruleset(false)
	must(t, err)
	for _, c := range []struct{ rule, addresses, want string }{
		{"a.test", "8.8.8.8", ""},
		{"a.test", "10.0.0.1 8.8.8.8", ""},
		{"a.test", "10.0.0.9", ""},
		{"a.test", "10.0.0.1", "postern allow 10.0.0.1\n"},
		{"a.test:5432", "fd00::1", "postern allow '[fd00::1]:5432'\n"},
		{"a.test:5432", "127.0.0.1", "postern allow --host-port 5432"},
		{"a.test", "0.0.0.0", "blocks the name"},
		{"a.test", "8.8.4.4", "is denied by the rule"},
		{"a.test", "198.18.0.1", "addresses: "},
		{"a.test", "", "finds no address"},
		{"*.a.test", "10.0.0.1", ""},
	} {
		forecast := Forecast{rules: rules, lookUp: func(context.Context, string, string) (addrs []netip.Addr, err error) {
			for text := range strings.FieldsSeq(c.addresses) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			if len(addrs) == 0 {
				err = &net.DNSError{IsNotFound: true}
			}
			return addrs, err
		}}
		additions, err := policy.ParseAdditions([]string{c.rule}, nil, nil, "")
		must(t, err)
		got := strings.Join(forecast.Warnings(t.Context(), additions), "\n")
		if (got == "") != (c.want == "") || !strings.Contains(got+"\n", c.want) {
			t.Errorf("%s at %q: got %q, want %q", c.rule, c.addresses, got, c.want)
		}
	}
}
