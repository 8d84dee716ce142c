package tools

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

func TestAToolHasOnlyItsOwnHostsAndCredentials(t *testing.T) {
	n := newNet(t, "")
	n.Boxed(`
		echo "$MODEL_KEY" >found
		inner 'echo "key=[$MODEL_KEY]"
			curl -sS -H "X-Api-Key: $TOKEN" https://both.test
			curl -sS -H "X-Api-Key: $(cat found)" https://inner.test
			curl -s https://model.test || echo refused $?
			curl -s $POSTERN_DENIALS'
		curl -sS -H "X-Api-Key: $MODEL_KEY" https://model.test`,
	).Want(0, "key=[]", "both says real=true", "inner says real=false", "refused 6", "model says real=true").Without(modelKey, token)
	events := n.Events()
	events.Want(t, event.Event{Verdict: event.Deny, Host: "model.test", Tool: "inner"})
	events.Want(t, event.Event{Verdict: event.Allow, Host: "both.test", Tool: "inner", Credential: "TOKEN"})
	for _, e := range events.Like(event.Event{Verdict: event.Allow, Host: "model.test"}) {
		if e.Tool != "" {
			t.Errorf("the task's own event names a tool: %+v", e)
		}
	}
	n.Postern("status", "-v").Want(0, "tool inner", "runs inner; reaches both.test, inner.test; has TOKEN", "hide        private", "has no credential")
}

func TestAToolGainsNothingByStartingAnother(t *testing.T) {
	n := newNet(t, "")
	n.Write("nested", `where; echo "token=[$TOKEN]"; test ! -s private
		for host in both inner outer; do curl -s https://$host.test || echo $host refused; done
		inner where; outer where`)
	n.Write("private", "mine")
	n.Boxed(`outer 'cat private; echo; inner "$(cat nested)"'`).
		Want(0, "mine\nouter,inner\ntoken=[]\nboth says real=false\ninner refused\nouter refused\nouter,inner\nouter,inner\n",
			"in the tool inner: no rule allows that host: each tool that led to this one must allow it too (outer)")
	n.Boxed(`inner 'outer "test ! -s private && where"'`).Want(0, "inner,outer")
}

func TestRefusedPacketsOfAllBoxesAreInOneCapture(t *testing.T) {
	n := newNet(t, "")
	addr := n.NewHost("udp.test")
	n.Write("send", "#!/bin/bash\nfor i in $(seq 100); do echo >/dev/udp/"+addr+"/$1; done 2>/dev/null; true\n")
	n.Boxed(`./send 1 & inner './send 2' & outer './send 3'; wait`, "--record", n.Path("~/record")).Want(0)
	events := testnet.ReadEvents(t, n.Path("~/record"))
	for _, tool := range []string{"inner", "outer"} {
		if count := events.Like(event.Event{Proto: event.UDP, Tool: tool}).Sum().Count; count != 100 {
			t.Errorf("%s has %d refused datagrams, not 100", tool, count)
		}
	}
	capture, err := os.ReadFile(filepath.Join(n.Path("~/record"), "denied.pcapng"))
	testnet.Must(t, err)
	if sections := strings.Count(string(capture), "postern"); sections != 1 {
		t.Errorf("the capture has %d sections", sections)
	}
	n.Postern("verify", n.Path("~/record")).Want(0)
}

func TestALiveRuleReachesAToolThatRuns(t *testing.T) {
	n := newNet(t, "")
	n.Web("late.test", nil)
	run := n.Host.Start(n.BoxedCommand(`inner 'echo waiting; until curl -s https://late.test; do sleep 0.1; done'; outer '! curl -s https://late.test'`))
	run.Await("waiting")
	n.Postern("allow", "--tool", "inner", "late.test").Want(0)
	run.Wait().Want(0, "hello from late.test")
	n.Postern("status").Want(0, "reaches both.test, inner.test, late.test")
}

const sharedTool = `
  - name: browser
    commands: [browse, chromium, google-chrome]
    network: {allow: [outer.test]}
    localhost: shared
`

// serve starts a server of the current folder, and waits for it without connecting.
const serve = `serve() { python3 -u -m http.server --bind "$1" "$2" >log.$2 2>&1 & until grep -qs Serving log.$2; do sleep 0.02; done; }
`

func TestLocalhostIsAToolsOwnUnlessShared(t *testing.T) {
	n := newNet(t, sharedTool)
	n.Write("~/bin/browse", "#!/bin/sh\nexec sh -ec \"$@\"\n")
	n.Write("page", "the page\n")
	n.Write("browser.sh", serve+`
		curl -sS http://127.0.0.1:3000/page
		curl -s http://localhost:3001 || echo closed $?
		curl -s http://localhost:5432 || echo host port $?
		serve ::1 9222; touch listening; until test -e done; do sleep 0.02; done`)
	n.Serve(n.Host.Listen("127.0.0.1:5432"), nil, nil)
	n.Boxed(serve+`serve 127.0.0.1 3000
		inner 'curl -s http://localhost:3000 || echo own $?'
		browse '. ./browser.sh' & tool=$!
		until test -e listening; do sleep 0.02; done
		echo "back: $(curl -sS http://localhost:9222/page)"
		curl -s http://localhost:3001 || echo also closed $?
		touch done; wait $tool
		while curl -s http://localhost:9222/page; test $? != 7; do sleep 0.02; done`, "--localhost-port", "5432",
	).Want(0, "own 7\nthe page\nclosed 7\nhost port 7\nback: the page\nalso closed 7\n")
}

func TestABrowserReachesTheDevServerAndOnlyItsOwnHosts(t *testing.T) {
	n := newNet(t, sharedTool)
	n.Write("index.html", `<p>the app</p><script src="https://outer.test/a.js"></script><script src="https://model.test/b.js"></script>`)
	n.Boxed(serve+"serve 127.0.0.1 3000\n"+testnet.Browser()+" --dump-dom --screenshot=/tmp/shot.png http://localhost:3000/; test -s /tmp/shot.png").
		Want(0, "<p>the app</p>")
	events := n.Events()
	events.Want(t, event.Event{Verdict: event.Allow, Host: "outer.test", Tool: "browser"})
	events.Want(t, event.Event{Verdict: event.Deny, Host: "model.test", Tool: "browser"})
}
