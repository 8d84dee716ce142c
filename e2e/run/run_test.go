package run

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/cases"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

func TestMainJob(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	good, bad := n.Web("good.test", nil), n.Web("bad.test", nil)
	result := n.Postern("run", "--allow", "good.test", "--", "sh", "-c", "curl -sS https://good.test/; curl -sS https://bad.test/; curl -sS https://bad.test/")
	result.Want(6, "refused a lookup of bad.test by /usr/bin/curl", "no rule allows that host", "--allow bad.test")
	if result.Stdout != "hello from good.test over HTTP/2.0\n" || strings.Count(result.Stderr, "--allow bad.test") != 1 {
		t.Errorf("want the page alone on stdout and one notice, but %v", result)
	}
	if len(good.Requests()) != 1 || len(bad.Requests()) != 0 {
		t.Error("only the allowed server should have been asked")
	}
	n.Postern("log").Want(0, "allow  tls   good.test:443", "deny   dns   bad.test  not_allowed  /usr/bin/curl[", "received")
	n.Postern("log", "--denied").Want(0, "bad.test").Without("good.test")

	rec := n.LastRun()
	n.Postern("runs").Want(0, rec.ID, "exit 6", "curl -sS https://good.test/")
	n.Postern("log", "--json", rec.ID[:17]).Want(0, `"v":1`, `"verdict":"deny"`)
	var listed record.Record
	testnet.Must(t, json.Unmarshal([]byte(n.Postern("runs", "--json").Want(0).Stdout), &listed))
	if listed.State != record.Finished || listed.Totals.Denied != n.Events().Like(event.Event{Verdict: event.Deny}).Sum().Count || listed.Totals.BytesReceived == 0 {
		t.Errorf("runs --json gives %+v", listed)
	}
	if info, err := os.Stat(rec.Dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the record is %v, %v", info.Mode(), err)
	}
}

func TestEmptyPolicyDeniesEverything(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	world := cases.NewWorld(n)
	result := n.Boxed(`for url in https://good.test http://203.0.113.20 'http://[2001:db8:2::6]' http://host.postern.internal:7001; do
		curl -sf "$url" && exit 1; curl -sf -x proxy.postern.internal:3128 "$url" && exit 1; done; echo all refused`).Want(0)
	world.Check(t, cases.Case{Output: "all refused"}, result.Stdout, nil)
	if events := n.Events(); events.Like(event.Event{Verdict: event.Deny}).Sum().Count != events.Sum().Count || events.Sum().Count < 8 {
		t.Errorf("recorded %+v", events)
	}
}

func TestAnswerChangesBetweenLookups(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	public, local := n.Web("rebind.test", nil), new(testnet.Site)
	n.Serve(n.Host.Listen("127.0.0.1:80"), nil, local)
	task := n.Host.Start(n.BoxedCommand("curl -sS http://rebind.test/; until [ -e changed ]; do sleep 0.02; done; curl -sS http://rebind.test/", "--allow", "rebind.test"))
	task.Await("hello from rebind.test")
	n.Name("rebind.test", "127.0.0.1")
	n.Write("changed", "")
	task.Wait().Want(0, "[private_address]")
	if len(public.Requests()) != 1 || len(local.Requests()) != 0 {
		t.Error("only the first request should have arrived")
	}
	n.Events().Want(t, event.Event{Verdict: event.Deny, Host: "rebind.test", Reason: event.PrivateAddress})
}

func TestUpstreamFailureIsNoDenial(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.NewHost("closed.test")
	n.Boxed("curl -si http://closed.test/; curl -si http://unknown.test/", "--allow", "closed.test,unknown.test", "--fail-on-deny").
		Want(0, "502 Bad Gateway", "connection refused", "no such host")
	n.Events().Want(t, event.Event{Verdict: event.Error, Host: "closed.test", Port: 80})
}

func TestExitStatus(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("data.txt", "not a program")
	n.Write("plain", "exit 9\n")
	testnet.Must(t, os.Chmod(n.Path("plain"), 0o755))
	n.Postern("run", "sh", "-c", "exit 42").Want(42)
	n.Postern("run", "sh", "-c", "kill -SEGV $$").Want(128 + 11)
	n.Postern("run", "no-such-program").Want(127, "command not found")
	n.Postern("run", "./data.txt").Want(126, "permission denied")
	n.Postern("run", "./plain").Want(9)
	n.Postern("run", "echo", "--allow", "\xff").Want(0, "--allow \xff\n")
	n.Boxed("curl -s bad.test || true", "--fail-on-deny", "--quiet").Want(123).Without("postern")
	if status := n.LastRun().ExitStatus; status == nil || *status != 123 {
		t.Errorf("the record has status %v", status)
	}
}

func TestSignalsReachTheTask(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1} {
		n := testnet.New(t)
		task := n.Host.Start(n.Command("postern", "run", "python3", "-uc",
			fmt.Sprintf("import signal, sys, time\nsignal.signal(%d, lambda *_: sys.exit(7))\nprint('ready')\nwhile True: time.sleep(0.02)", sig)))
		task.Await("ready")
		testnet.Must(t, task.Cmd.Process.Signal(sig))
		task.Wait().Want(7)
	}
}

func TestASignalDuringTheStartIsTheTasks(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("~/bin/git", "#!/bin/sh\nsleep 0.5; kill -s TERM -- -$PPID\n")
	n.Shell("PATH=~/bin:$PATH exec postern run sleep 600").Want(128 + int(syscall.SIGTERM)).Without("git")
}

func TestNoProcessSurvives(t *testing.T) {
	t.Parallel()
	const daemon = "(trap '' TERM HUP; setsid sleep %s >/dev/null 2>&1 &); until pgrep -x sleep; do :; done; echo ready; "
	alive := func(n *testnet.Net, mark string) bool {
		return n.Run(n.Command("pgrep", "-fx", "sleep "+mark)).Status == 0
	}

	n := testnet.New(t)
	n.Boxed(fmt.Sprintf(daemon, "7771")).Want(0)
	if alive(n, "7771") {
		t.Error("a daemon outlived the task")
	}

	task := n.Host.Start(n.BoxedCommand("curl -s bad.test || true; " + fmt.Sprintf(daemon, "7772") + "exec sleep 7772"))
	task.Await("ready")
	if !alive(n, "7772") || n.LastRun().State != record.Running {
		t.Fatal("the task should be running")
	}
	testnet.Must(t, task.Cmd.Process.Kill())
	task.Wait()
	testnet.Eventually(t, "the tree to end", func() bool { return !alive(n, "7772") })
	n.Postern("status").Want(0, "interrupted")
	n.Postern("log").Want(0, "bad.test")
}

// The helper is started before the arguments are read. An orphan would fall to the subreaper here.
func TestUnusedHelperIsCollected(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("adopt.py", `import ctypes, os, subprocess
PR_SET_CHILD_SUBREAPER = 36
assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
for args in ["--help"], ["--alow", "x"], ["--read", "none", "true"], ["true"]:
    subprocess.run(["postern", "run", *args])
try:
    print("an orphan:", os.wait())
except ChildProcessError:
    print("no orphan")
`)
	n.Shell("python3 adopt.py").Want(0, "no orphan")
}

func TestLastActCounts(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	site := n.Web("good.test", nil)
	n.Postern("run", "--allow", "good.test", "bash", "-c", `printf 'GET /last HTTP/1.0\r\n\r\n' >/dev/tcp/good.test/80
		printf '\0\1\1\0\0\1\0\0\0\0\0\0\4last\4test\0\0\1\0\1' >/dev/udp/203.0.113.53/53; echo >/dev/tcp/203.0.113.9/25; echo >/dev/udp/203.0.113.9/9`)
	events := n.Events()
	events.Want(t, event.Event{Verdict: event.Deny, Proto: event.DNS, Host: "last.test"})
	events.Want(t, event.Event{Verdict: event.Deny, Port: 25})
	events.Want(t, event.Event{Verdict: event.Deny, Proto: event.UDP, Port: 9})
	testnet.Eventually(t, "the request", func() bool { return len(site.Requests()) == 1 })
}

func TestCaptureHoldsHeadersOnly(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Boxed(`python3 -c '
import socket, time, urllib.request
held = [socket.socket(family, socket.SOCK_DGRAM) for family in (socket.AF_INET, socket.AF_INET6)]
held += [socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)]
for s, host, data in zip(held, ("203.0.113.9", "2001:db8:2::9", "203.0.113.8"), (b"", b"", b"\x08" + bytes(7))):
    try: s.sendto(data + b"SECRETPAYLOAD", (host, 4433))
    except PermissionError: pass
while b"ICMP" not in urllib.request.urlopen("http://proxy.postern.internal/denials").read(): time.sleep(0.02)'`).Want(0)
	capture := n.LastRun().Dir + "/denied.pcapng"
	n.Run(n.Command("tcpdump", "-nr", capture)).Want(0, "> 203.0.113.9.4433: UDP, length 13", "> 2001:db8:2::9.4433: UDP", "> 203.0.113.8: ICMP echo request")
	if strings.Contains(n.Read(capture), "SECRET") {
		t.Error("the capture holds a payload")
	}
	for _, e := range n.Events() {
		if !strings.Contains(e.Process.Exe, "python3") {
			t.Errorf("the socket was still open, but recorded %+v", e)
		}
	}
}

func TestTaskTextStaysText(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	const name = "evil\x1b[2J\n\u202e\u009b"
	results := []testnet.Result{
		n.Postern("run", "env", "N="+name, "sh", "-c", `cp /usr/bin/curl "$N"; "./$N" -so /dev/null -H "Host: $(printf '\302\233x')" http://203.0.113.9/; "./$N" -s bad.test`),
		n.Postern("log"), n.Postern("log", "--json"), n.Postern("runs"), n.Postern("runs", "--json"), n.Postern("status"), n.Postern("status", "--json"),
	}
	for _, result := range results {
		result.Want(result.Status, "evil").Without("\x1b", "\u202e", "\u009b", "[2J\n")
	}
}

func TestNoticesAreBounded(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	result := n.Boxed("dig +short $(seq -f name%g.test 200)").Want(0, "200 attempts refused")
	if lines := strings.Count(result.Stderr, "\n"); lines > 50 {
		t.Errorf("%d lines on stderr", lines)
	}
}

func TestRecordKeepsNoSecrets(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("good.test", nil)
	n.Write("task", `#!/bin/sh
for host in good.test 203.0.113.9; do curl -s -d SECRETBODY -H 'X-Key: SECRETHEADER' -u me:SECRETPASS "http://$host/path?q=SECRETQUERY"; done`)
	n.Postern("run", "--allow", "good.test", "--env", "KEY=SECRETVALUE", "./task").Want(0)
	dir := n.LastRun().Dir
	if all := n.Read(dir+"/run.json") + n.Read(dir+"/events.jsonl"); strings.Contains(all, "SECRET") || !strings.Contains(all, `"/path"`) {
		t.Errorf("the record holds:\n%s", all)
	}
}
