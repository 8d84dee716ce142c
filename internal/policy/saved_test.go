package policy

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/postern/postern/ruleset"
)

func storeOf(t *testing.T, s Sources) Store {
	t.Helper()
	store, err := s.Store()
	must(t, err)
	return store
}

func additionsOf(t *testing.T, rules string) []Addition {
	t.Helper()
	additions, err := ParseAdditions([]string{rules}, nil, nil, "")
	must(t, err)
	return additions
}

func TestSavedRulesOfFormat1StillCount(t *testing.T) {
	s := newSources(t)
	write(t, UserFile(s.Dirs), "tools: [{name: install, commands: [npm]}]")
	write(t, filepath.Join(s.Dirs.State, "saved-rules", hashOf(s.Workspace)+".json"), read(t, "testdata/saved-rules/v1.json"))
	p, err := Load(s)
	must(t, err)
	const want = "['*.example.com' cdn.example.org:8443 --tool install --host-port 5432 --publish 8080:3000]"
	if got := fmt.Sprint(p.Saved().InForce); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	tool, err := p.ForTool("install")
	must(t, err)
	if len(p.Network.Allow) != 2 || len(p.Network.HostPorts) != 1 || len(p.Network.Publish) != 1 || len(tool.Network.Allow) != 1 {
		t.Errorf("the run has %+v, and the tool %+v", p.Network, tool.Network)
	}
}

func TestASavedRuleLiftsNoLaterLimit(t *testing.T) {
	s := newSources(t)
	must(t, storeOf(t, s).Add(t.Context(), additionsOf(t, "a.example.com,b.test")))
	write(t, UserFile(s.Dirs), `network: {allow: [{host: "*.example.com", methods: [GET]}]}`)
	wantNote(t, s, "postern allow --forget a.example.com")
	p, err := Load(s)
	must(t, err)
	rules, err := p.Ruleset(false)
	must(t, err)
	if rules.Request(parseTarget(t, "a.example.com:443"), ruleset.Request{Method: "POST", Path: "/"}).Allowed() {
		t.Error("the limit was lifted")
	}
	if !slices.Equal(p.Saved().InForce, additionsOf(t, "b.test")) {
		t.Errorf("%v are in force", p.Saved().InForce)
	}
}

func TestUnreadableSavedRulesStopAStartAndAreKept(t *testing.T) {
	for text, words := range map[string]string{
		``:                              "are damaged",
		`{"version": 1} {"allow": "a"}`: "more text follows",
		`{"rules": []}`:                 "no version",
		`{"version": 2, "other": 1}`:    "a newer Postern",
		`{"version": 1, "rules": [{}]}`: "exactly one of",
		`{"version": 1, "rules": [{"allow": "a b"}]}`:                        "are damaged",
		`{"version": 1, "rules": [{"allow": "a.test", "host_port": 1}]}`:     "exactly one of",
		`{"version": 1, "rules": [{"allow": "a.test", "methods": ["GET"]}]}`: "are damaged",
	} {
		s := newSources(t)
		store := storeOf(t, s)
		write(t, store.path, text)
		wantError(t, loadError(s), words)
		wantError(t, store.Add(t.Context(), additionsOf(t, "b.test")), words)
		if got := read(t, store.path); got != text {
			t.Errorf("%s was replaced by %s", text, got)
		}
	}
}

func TestNoWriterLosesAnothersRule(t *testing.T) {
	const writers = 8
	store := storeOf(t, newSources(t))
	must(t, store.Add(t.Context(), additionsOf(t, "old.test")))
	failures := make([]error, writers+1)
	var all sync.WaitGroup
	for i := range writers {
		additions := additionsOf(t, fmt.Sprintf("h%d.test,shared.test", i))
		all.Go(func() { failures[i] = store.Add(t.Context(), additions) })
	}
	failures[writers] = store.Remove(t.Context(), additionsOf(t, "old.test"))
	all.Wait()
	for _, err := range failures {
		must(t, err)
	}
	saved, err := store.Read()
	must(t, err)
	if len(saved) != writers+1 || slices.Contains(saved, additionsOf(t, "old.test")[0]) {
		t.Errorf("%v are saved", saved)
	}
}

func BenchmarkSavedRules(b *testing.B) {
	for _, count := range []int{0, 10, 100} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			s := newSources(b)
			store, err := s.Store()
			must(b, err)
			for i := range count {
				additions, err := ParseAdditions([]string{fmt.Sprintf("host%d.example.com", i)}, nil, nil, "")
				must(b, err)
				must(b, store.Add(b.Context(), additions))
			}
			for b.Loop() {
				must(b, loadError(s))
			}
		})
	}
}
