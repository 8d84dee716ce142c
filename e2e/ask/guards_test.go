package ask

import (
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

func TestTenThousandNamesAskTenQuestions(t *testing.T) {
	u := newUser(t)
	u.Web("good.test", nil)
	task := u.start(`client flood 10000 & until [ -e done ]; do curl -sSf https://good.test/; sleep 0.2; done; curl -sSf http://good.test/last`,
		"--allow=good.test")
	task.Await("refused 9990;")
	if open := u.pending(); len(open) != 10 {
		t.Errorf("%d questions are open", len(open))
	}
	u.Write("done", "")
	result := task.Wait().Want(0, "hello from good.test", "the user was not asked, because 10 questions are open")
	if announced := strings.Count(result.Stderr, "waits for your answer"); announced != 10 || len(u.LastRun().Questions) != 10 {
		t.Errorf("%d questions were announced, and %d recorded", announced, len(u.LastRun().Questions))
	}
	if refused := u.Events().Like(event.Event{Verdict: event.Deny, Proto: event.HTTP}).Sum().Count; refused != 10000 {
		t.Errorf("%d requests were recorded as refused", refused)
	}
	for _, name := range u.Lookups() {
		if name != "good.test" {
			t.Errorf("the world was asked for %s", name)
		}
	}
}

// The task is given the binary and the run's record, which is more than it would have.
func TestATaskCannotAnswerItsOwnQuestion(t *testing.T) {
	u := newUser(t)
	site := u.Web("new.test", nil)
	records := u.Mkdir("~/records")
	desktop := newDesktop(u, "actions")
	task := u.start(`set +e; curl -sS http://new.test/ & until [ -s asked ]; do sleep 0.05; done
		postern allow new.test "$PWD/copy"; postern pending "$PWD/copy"; postern deny new.test "$PWD/copy"
		python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect("\0postern/" + sys.argv[1])' "$(cat asked)"
		gdbus emit --address '`+desktop.address+`' --object-path `+objectPath+` --signal `+service+`.ActionInvoked 'uint32 1' '"run"'
		curl -sS -d new.test proxy.postern.internal/allow
		echo 'postern allow new.test'; echo tried; wait`, "--record", records+"/run")
	desktop.next()
	id := strings.TrimSpace(u.Shell(`cp -r ~/records/run copy; sed -n 's/^  "id": "\(.*\)",/\1/p' copy/run.json`).Want(0).Stdout)
	u.Write("asked", id)
	task.Await("tried")
	u.Postern("pending", records+"/run").Want(0, "new.test:80", "which waits")
	u.Postern("deny", "new.test", records+"/run").Want(0)
	task.Wait().Want(0, "ConnectionRefusedError", "Could not connect", "needs a full URL", "the user said no").Without(hello)
	if got := site.Requests(); len(got) > 0 {
		t.Errorf("the server got %q", got)
	}
}

func TestABusThatTheTaskCanReachTakesNoAnswer(t *testing.T) {
	u := newUser(t)
	desktop := newDesktop(u, "actions")
	runtimeDir := u.Path("~/runtime")
	asWorkspace := u.BoxedCommand("curl -sS http://new.test/", "--ask")
	asWorkspace.Dir = runtimeDir
	for _, start := range []func() *testnet.Process{
		func() *testnet.Process { return u.start("curl -sS http://new.test/", "--write", runtimeDir) },
		func() *testnet.Process { return u.start("curl -sS http://new.test/", "--read", runtimeDir+"/bus") },
		func() *testnet.Process { return u.Host.Start(asWorkspace) },
	} {
		task := start()
		task.Await("questions get no desktop notification: the task can reach the session's D-Bus")
		u.Postern("deny", "new.test").Want(0)
		task.Wait().Want(0, "the user said no")
	}
	if len(desktop.shown) > 0 {
		t.Errorf("the desktop got %+v", desktop.next())
	}
}

func TestNoGrantReachesTheSavedAnswers(t *testing.T) {
	u := newUser(t)
	u.Postern("allow", "--save", "good.test").Want(0)
	for _, path := range []string{"~/.local", "~/.local/state/postern", "~/.local/state/postern/saved-rules"} {
		u.start("echo started", "--write", u.Path(path)).Wait().Want(125, "Postern's own").Without("started")
		inside := u.BoxedCommand("echo started", "--ask")
		inside.Dir = u.Path(path)
		u.Run(inside).Want(125).Without("started")
	}
}
