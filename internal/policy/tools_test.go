package policy

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/postern/postern/ruleset"
)

func loadTool(t *testing.T, text string) (Policy, error) {
	t.Helper()
	s := newSources(t)
	write(t, UserFile(s.Dirs), text)
	run, err := Load(s)
	if err != nil {
		return Policy{}, err
	}
	return run.ForTool("a")
}

func TestAToolGetsOnlyWhatItLists(t *testing.T) {
	const run = `
presets: x
network: {allow: [a.test, '*.b.test', {host: c.test, methods: GET}, 'd.test:443'], deny: no.b.test, host_ports: [1, 2], publish: 3}
filesystem: {read: [/opt, frozen], write: /srv, hide: .env, keep: ~/.agent}
environment: {pass: KEY}
credentials: [{env: A, from: {env: A}, hosts: [a.test, c.test]}, {env: B, from: {env: B}, hosts: a.test}]
models: {endpoints: {host: m.test, api: openai, allow: small}}
`
	const always = "deny no.b.test addresses synthetic range 198.18.0.0/15 read frozen hide .env"
	for entries, want := range map[string]string{
		"localhost: own":                           always,
		"presets: x":                               "preset x allow preset.test " + always + " set A=preset set P=preset",
		"network: {allow: [x.b.test]}":             "allow x.b.test " + always,
		"network: {allow: c.test}":                 "allow c.test, methods [GET] " + always,
		"network: {allow: d.test}":                 "allow d.test:443 " + always,
		"network: {host_ports: 2}":                 strings.Replace(always, "addresses", "host port 2 on your localhost addresses", 1),
		"filesystem: {write: /srv/a}":              strings.Replace(always, "hide", "write /srv/a hide", 1),
		"network: {allow: a.test}, credentials: A": "allow a.test " + always + " credential A may be sent to [a.test]",
	} {
		tool, err := loadTool(t, run+"tools: {name: a, commands: a, "+entries+"}")
		if got := strings.Join(strings.Fields(describe(tool)), " "); err != nil || got != want {
			t.Errorf("%s:\ngot  %s (%v)\nwant %s", entries, got, err, want)
		}
	}

	tool, err := loadTool(t, run+"tools: {name: a, commands: a, network: {allow: m.test}}")
	if endpoints := tool.Models.Endpoints; err != nil || len(endpoints) != 1 || len(endpoints[0].Allow) != 1 {
		t.Errorf("the endpoint's limits must come along, got %v (%v)", endpoints, err)
	}

	for entries, want := range map[string]string{
		"network: {allow: z.test}":                        "the run does not allow z.test",
		"network: {allow: '**.b.test'}":                   "the run does not allow **.b.test",
		"network: {allow: 'a.test:22'}":                   "the run does not allow a.test:22",
		"network: {allow: {host: c.test, methods: POST}}": "goes beyond the run's rule c.test",
		"network: {host_ports: 3}":                        "no host port 3",
		"credentials: C":                                  "no credential C",
		"credentials: B":                                  "which the tool cannot reach",
		"filesystem: {read: /etc/secret}":                 "cannot read /etc/secret",
		"filesystem: {write: /opt}":                       "cannot write to /opt",
		"filesystem: {write: frozen/a}":                   "the run's `read` names frozen",
	} {
		if _, err := loadTool(t, run+"tools: {name: a, commands: a, "+entries+"}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entries, err, want)
		}
	}
}

func TestMistakesInToolsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"tools: {commands: a}":                                         "needs a name",
		"tools: {name: a}":                                             "has no commands",
		"tools: {name: ../a, commands: a}":                             "a short word",
		"tools: {name: a, commands: /usr/bin/npm}":                     "without a folder",
		"tools: {name: a, commands: 'npm install *'}":                  "further arguments always match",
		"tools: {name: a, commands: 'npm, pip'}":                       "no commas",
		"tools: {name: a, command: npm}":                               "commands",
		"tools: [{name: a, commands: x y}, {name: b, commands: x  y}]": `both list "x y"`,
	} {
		if _, err := loadTool(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func randomRules(random *rand.Rand, most int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var rules []string
	for range 1 + random.IntN(most) {
		host := pick("a.b.test", "c.b.test", "b.test", "x.a.b.test", "*.b.test", "**.b.test", "a*.b.test", "**.a.b.test", "*.a.b.test")
		terms := pick("", "", "", ", methods: GET", ", methods: [GET, POST]", ", paths: /a", ", methods: POST, paths: [/a, /b]",
			", addresses: 10.0.0.0/8", ", inspect: true", ", protocol: tcp", ", paths: /a, upgrade: true", ", git: {repos: a/b}")
		rules = append(rules, fmt.Sprintf("{host: '%s%s'%s}", host, pick("", "", ":443", ":22"), terms))
	}
	return "{allow: [" + strings.Join(rules, ", ") + "]}"
}

// allowedBy lists what a policy lets through, of a fixed set of attempts.
func allowedBy(t *testing.T, p Policy) map[string]bool {
	rules, err := p.Ruleset(false)
	must(t, err)
	allowed := make(map[string]bool)
	for _, name := range []string{"a.b.test", "ab.b.test", "c.b.test", "z.b.test", "b.test", "x.a.b.test", "z.a.b.test"} {
		for _, port := range []uint16{22, 80, 443} {
			target, err := ruleset.ParseTarget(name, port)
			must(t, err)
			connects := rules.Connect(target).Allowed()
			allowed[fmt.Sprint(target, " connect")] = connects
			allowed[fmt.Sprint(target, " raw")] = rules.IsRaw(target)
			private := rules.Dial(target, netip.MustParseAddr("10.0.0.1"), func(netip.Addr) bool { return false })
			allowed[fmt.Sprint(target, " private")] = private.Allowed()
			for _, request := range []ruleset.Request{
				{Method: "GET", Path: "/a"}, {Method: "GET", Path: "/z"}, {Method: "POST", Path: "/b"}, {Method: "PUT", Path: "/a"},
				{Method: "GET", Path: "/a", Upgrade: true}, {Method: "POST", Path: "/a/b.git/git-upload-pack"},
			} {
				passes := connects && (!rules.InspectsPort(target) || rules.Request(target, request).Allowed())
				allowed[fmt.Sprint(target, request)] = passes
			}
		}
	}
	return allowed
}

func TestAToolNeverHasMoreThanItsCaller(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	accepted := 0
	for range 2500 {
		text := fmt.Sprintf("network: %s\ntools: [{name: a, network: %s}, {name: b, network: %s}]",
			randomRules(random, 5), randomRules(random, 2), randomRules(random, 2))
		run, err := Parse("p", []byte(text))
		must(t, err)
		tool, err := run.ForTool("a")
		if _, runErr := run.Ruleset(false); err != nil || runErr != nil {
			continue
		}
		if _, err := tool.Ruleset(false); err != nil {
			continue
		}
		accepted++
		pairs := [][2]Policy{{tool, run}}
		if other, err := run.ForTool("b"); err == nil {
			if _, err := other.Ruleset(false); err == nil {
				pairs = append(pairs, [2]Policy{other.Within(tool), tool}, [2]Policy{other.Within(tool), other})
			}
		}
		for i, pair := range pairs {
			granted := allowedBy(t, pair[1])
			for attempt, passes := range allowedBy(t, pair[0]) {
				if passes && !granted[attempt] {
					t.Fatalf("%s\npair %d lets %s through:\n%s", text, i, attempt, describe(pair[0]))
				}
			}
		}
	}
	if accepted < 100 {
		t.Errorf("only %d tools were accepted", accepted)
	}
}

func TestLimitsTakeTheUsualSpellings(t *testing.T) {
	for _, text := range []string{"4G", "4g", "4GB", "4GiB", "4Gi", "4 G", "4096M", "4294967296"} {
		if size, err := parseSize(text); err != nil || size != 4<<30 {
			t.Errorf("%s: got %d (%v)", text, size, err)
		}
	}
	for _, text := range []string{"", "4", "512", "-4G", "0", "4X", "NaNG", "InfG", "1e30G", "50%"} {
		if size, err := parseSize(text); err == nil {
			t.Errorf("%q: got %d", text, size)
		}
	}
}
