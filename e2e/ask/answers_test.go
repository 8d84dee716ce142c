package ask

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

const hello = "hello from new.test"

func TestEachClientsFirstTrySucceeds(t *testing.T) {
	t.Parallel()
	const python = `python3 -c 'import urllib.request as r; print(r.urlopen("https://new.test/").read())'`
	for name, c := range map[string]struct {
		script, program, destination, request string
		flags                                 []string
	}{
		"curl":           {script: "curl -sS https://new.test/", program: "curl", destination: "new.test:443"},
		"plain HTTP":     {script: "curl -sS -d x 'http://new.test/a?secret'", program: "curl", destination: "new.test:80", request: "POST /a"},
		"CONNECT":        {script: "curl -sS https://new.test/", program: "curl", destination: "new.test:443", flags: []string{"--proxy-env"}},
		"proxy request":  {script: "curl -sS http://new.test/b", program: "curl", destination: "new.test:80", request: "GET /b", flags: []string{"--proxy-env"}},
		"Python":         {script: python, program: "python", destination: "new.test:443"},
		"Go":             {script: "client get https://new.test/", program: "client", destination: "new.test:443"},
		"git":            {script: "git ls-remote https://new.test/repo; echo " + hello, program: "git-remote", destination: "new.test:443"},
		"npm":            {script: "npm view --no-update-notifier --fetch-retries=0 --registry=https://new.test pad description", program: "node", destination: "new.test:443"},
		"a bare address": {script: "curl -sS -H 'Host: new.test' http://203.0.113.7/", program: "curl", destination: "203.0.113.7:80", request: "GET /"},
		"a greeting":     {script: "bash -c 'cat </dev/tcp/new.test/25'", program: "cat", destination: "new.test:25"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.serveEveryClient()
			world := u.Watch()
			task := u.start(c.script, append(c.flags, "--env=NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt")...)
			q := u.await(c.destination, 1)
			isProgram := strings.Contains(q.Process.Exe, c.program) || strings.HasSuffix(q.Process.Exe, "/bash")
			if !isProgram || q.Request() != c.request {
				t.Errorf("the question is %+v", q)
			}
			if early := slices.Concat(u.Lookups(), world.Arrivals()); len(early) > 0 {
				t.Errorf("before the answer, the world saw %q", early)
			}
			u.Postern("allow", q.Rule).Want(0)
			task.Wait().Want(0, hello, "asked, and allowed for this run: "+c.destination).Without("refused")
			u.wantAnswers(c.destination + " run")
			u.Events().WantNoDenial(t)
		})
	}
}

// serveEveryClient makes new.test a web site, a registry, a git server and a server that speaks first.
func (u *user) serveEveryClient() {
	const addr = "203.0.113.7"
	u.Name("new.test", addr)
	u.WebAt(addr, "new.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := hello
		switch r.URL.Path {
		case "/pad":
			reply = `{"name": "pad", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"version": "1.0.0", "description": "` + hello + `"}}}`
		case "/repo/info/refs":
			reply = strings.Repeat("a", 40) + "\trefs/heads/main\n"
		case "/repo/HEAD":
			reply = "ref: refs/heads/main\n"
		}
		_, _ = w.Write([]byte(reply))
	}))
	testnet.ServeTCP(u.World.Listen(addr+":25"), func(conn *net.TCPConn) { _, _ = conn.Write([]byte(hello)) })
}

func TestANoIsRememberedUntilAllowLiftsIt(t *testing.T) {
	u := newUser(t)
	u.Web("new.test", nil)
	task := u.start(`curl -sS http://new.test/1 & curl -sS http://new.test/2; wait
		curl -sS http://new.test/again; curl -sS proxy.postern.internal/denials | sed 's/^/listed: /'
		until curl -sf http://new.test/; do sleep 0.1; done; curl -sS proxy.postern.internal/denials`)
	q := u.await("new.test:80", 2)
	run := u.LastRun().ID
	u.Postern("pending").Want(0, "new.test:80, ", "/usr/bin/curl (pid", "request: "+q.Request(), "postern allow new.test "+run, "postern deny new.test:80 "+run)
	u.Postern("deny", "new.test:443").Want(2, "no question about new.test:443 is open")
	u.Postern("deny", "https://new.test/").Want(2, `"https://new.test/"`)
	u.Postern("deny", "new.test", "no-such-run").Want(2, "no-such-run")
	u.Postern("deny", "new.test,new.test:80").Want(0, "refuses new.test:80")
	task.Await("listed:          or now, outside the box: postern allow new.test")
	u.Postern("pending", run).Want(0, "No question is open")
	u.Postern("allow", "new.test").Want(0)
	task.Wait().Want(0, "GET new.test:80/again", "the user said no", hello, "has since been allowed", "asked, and denied: new.test:80")
	u.wantAnswers("new.test:80 no")
}

func TestAlwaysLastsForTheProject(t *testing.T) {
	u := newUser(t)
	u.Web("new.test", nil)
	u.Policy("ask: true")
	u.Env = append(u.Env, "WAYLAND_DISPLAY=wayland-0")
	task := u.Host.Start(u.BoxedCommand("curl -sS https://new.test/"))
	u.await("new.test:443", 1)
	u.Postern("allow", "--save", "new.test").Want(0)
	task.Wait().Want(0, hello, "allowed for this project")
	u.wantAnswers("new.test:443 always")
	u.Boxed("curl -sS https://new.test/ https://other.test/", "--ask=false").Want(6, hello)
	u.wantAnswers()
}

func TestAPolicysAskHoldsUpNoScript(t *testing.T) {
	u := newUser(t)
	u.Web("new.test", nil)
	u.Policy("ask: true")
	const fetch = "curl -sS https://new.test/"
	u.Boxed(fetch).Want(6, "does not ask", "no terminal and no desktop")
	window := u.Tmux("postern run --ask-timeout=1ms -- "+fetch+"; echo left with $?", 200, 30)
	window.Await("not answered in time", "left with 35")
	u.Env = append(u.Env, "DISPLAY=:0")
	u.Boxed(fetch, "--fail-on-deny").Want(123, "does not ask", "--fail-on-deny").Without("waits for your answer")
	u.Boxed(fetch, "--audit").Want(0, "does not ask", hello)
}

func TestSilenceRefuses(t *testing.T) {
	u := newUser(t)
	site := u.Web("new.test", nil)
	u.start("curl -sS https://new.test/ || curl -sS https://new.test/", "--ask-timeout=200ms").Wait().
		Want(35, "waits for your answer about new.test:443", "did not answer within 200ms", "asked, and not answered in time: new.test:443")
	u.wantAnswers("new.test:443 timeout")
	if seen := slices.Concat(u.Lookups(), site.Requests()); len(seen) > 0 {
		t.Errorf("the world saw %q", seen)
	}
}

func TestAProgramThatGivesUpIsServedOnItsNextTry(t *testing.T) {
	u := newUser(t)
	site := u.Web("new.test", nil)
	task := u.start(`curl -sS -d x http://new.test/first & until [ -e impatient ]; do sleep 0.05; done; kill $!
		until [ -e again ]; do sleep 0.05; done; curl -sS http://new.test/second`)
	u.await("new.test:80", 1)
	u.Write("impatient", "")
	u.await("new.test:80", 0)
	u.Postern("pending").Want(0, "has stopped waiting")
	u.Postern("allow", "new.test").Want(0)
	u.Write("again", "")
	task.Wait().Want(0, hello, "stopped waiting")
	if got := site.Requests(); !slices.Equal(got, []string{"GET new.test/second"}) {
		t.Errorf("the server got %q", got)
	}
}

func TestTheEndOfARunEndsItsQuestions(t *testing.T) {
	u := newUser(t)
	task := u.start("dig +short secret.only.test; curl https://new.test/ & until [ -e done ]; do sleep 0.05; done", "--fail-on-deny")
	u.await("new.test:443", 1)
	u.Write("done", "")
	task.Wait().Want(123, "198.18.", "still open when the run ended: new.test:443")
	u.wantAnswers("new.test:443 ended")
	events := u.Events()
	events.Want(t, event.Event{Verdict: event.Deny, Proto: event.DNS, Host: "secret.only.test", Process: event.Process{Exe: "/usr/bin/dig"}})
	events.Want(t, event.Event{Verdict: event.Deny, Proto: event.TLS, Host: "new.test"})
	if names := u.Lookups(); len(names) > 0 {
		t.Errorf("the world was asked for %q", names)
	}
}

func TestAYesOpensNoPrivateAddress(t *testing.T) {
	u := newUser(t)
	u.Name("inner.test", "10.20.0.5")
	site := u.WebAt("10.20.0.5", "inner.test", nil)
	task := u.start("curl -sS http://10.20.0.5/ http://"+testnet.HostAddr.String()+"/ http://denied.test/ http://inner.test/", "--deny=denied.test")
	u.await("inner.test:80", 1)
	u.Postern("allow", "inner.test")
	task.Wait().Want(0, "[direct_ip]", "[deny_rule]", "[private_address]")
	u.wantAnswers("inner.test:80 run")
	if got := site.Requests(); len(got) > 0 {
		t.Errorf("the private server got %q", got)
	}
}

func TestAHostWithOnlyAnExceptionIsAskedAboutInsideTLS(t *testing.T) {
	u := newUser(t)
	const host = "raw.githubusercontent.com" // Codex's preset allows one file there.
	u.Web(host, nil)
	task := u.start("curl -sS https://"+host+"/acme/README.md", "--preset=codex")
	if q := u.await(host+":443", 1); q.Request() != "GET /acme/README.md" {
		t.Errorf("the question is %+v", q)
	}
	u.Postern("allow", host).Want(0)
	task.Wait().Want(0, "hello from "+host)
	u.Events().WantNoDenial(t)
}
