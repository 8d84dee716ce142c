package ask

import (
	"strings"
	"testing"
)

// withTools makes the programs `outer` and `inner`, which are shells, tools.
func (u *user) withTools() {
	for _, name := range []string{"outer", "inner"} {
		u.Write("~/bin/"+name, "#!/bin/sh\nexec sh -ec \"$@\"\n")
	}
	u.Env = append(u.Env, "PATH="+u.Path("~/bin")+":"+u.Shell(`printf %s "$PATH"`).Want(0).Stdout)
	u.Policy(`
network:
  allow: [inner.test, {host: limited.test, methods: [GET]}, {host: forge.test, graphql: []}]
  deny: [denied.test]
tools:
  - {name: outer, commands: [outer]}
  - {name: inner, commands: [inner], network: {allow: [inner.test]}}
`)
}

func TestAYesWidensOneToolOnTheRunsTerms(t *testing.T) {
	u := newUser(t)
	u.withTools()
	desktop := newDesktop(u, "actions")
	u.Web("limited.test", nil)
	u.Web("forge.test", nil)
	u.Web("new.test", nil)
	task := u.start(`inner 'curl -sS http://denied.test/ || curl -sS https://limited.test/; curl -sS -d x https://limited.test/; curl -sS https://new.test/
			curl -sS --json "{\"query\": \"mutation { drop }\"}" https://forge.test/graphql'
		curl -sSf -o /dev/null https://new.test/ && echo the run has it
		outer 'curl -sS http://new.test/'`)
	n := desktop.next()
	if !strings.Contains(n.body, "of the tool inner") || !strings.HasPrefix(n.body, "A yes allows limited.test on ports 80 and 443, for the tool inner and for the run too.") {
		t.Errorf("the notification is %+v", n)
	}
	desktop.press(n, "For this run")
	desktop.press(desktop.next(), "Always in this project")
	desktop.press(desktop.next(), "For this run")
	u.await("new.test:80", 1)
	u.Postern("pending").Want(0, "of the tool outer", " --tool outer")
	u.Postern("deny", "new.test").Want(0)
	task.Wait().Want(0, "[deny_rule]", "hello from limited.test", "[method]", "[graphql]", `{"errors":`, hello, "the run has it", "denied: new.test:80 for the tool outer")
	u.wantAnswers("limited.test:443 run", "new.test:443 always", "forge.test:443 run", "new.test:80 no")
	u.Postern("allow", "--list").Want(0, "new.test --tool inner")
}

func TestAToolThatAnotherStartedAsksAboutTheOneThatLacksTheRule(t *testing.T) {
	u := newUser(t)
	u.withTools()
	u.Web("inner.test", nil)
	task := u.start(`fetch='inner "curl -sS http://inner.test/"'; outer "$fetch"
		curl -sS $POSTERN_DENIALS | sed 's/^/listed: /'; until [ -e allowed ]; do sleep 0.05; done
		outer "$fetch"; curl -sS $POSTERN_DENIALS`)
	if q := u.await("inner.test:80", 1); q.Tool != "outer" {
		t.Errorf("the question is %+v", q)
	}
	u.Postern("deny", "inner.test").Want(0)
	task.Await("listed: postern: refused GET inner.test")
	u.Postern("allow", "--tool=outer", "inner.test").Want(0)
	u.Write("allowed", "")
	task.Wait().Want(0, "hello from inner.test", "has since been allowed")
}
