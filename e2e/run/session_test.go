package run

import (
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// startWaiting starts a box that runs its script once the file "go" exists.
func startWaiting(n *testnet.Net, script string) *testnet.Process {
	task := n.Host.Start(n.BoxedCommand("echo waiting; until [ -e go ]; do sleep 0.02; done; " + script))
	task.Await("waiting")
	return task
}

func TestLiveRuleShowsWhereverThePolicyDoes(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("late.test", nil)
	task := startWaiting(n, "curl -sS https://late.test/")
	n.Postern("status").Want(0, "source code can go nowhere", "0 allow rules")
	n.Postern("allow", "late.test").Want(0)
	const egress = "source code could go to the allowed hosts late.test"
	n.Postern("status").Want(0, "(running)", egress, "1 allow rule").Without("nowhere")
	n.Write("go", "")
	task.Wait().Want(0, "hello from late.test")
	n.Postern("status").Want(0, egress).Without("nowhere")
	n.Postern("report").Want(0, egress).Without("nowhere")
	n.Postern("report", "--html").Want(0, egress).Without("nowhere")
	n.Postern("verify").Want(0, "intact")
	n.Postern("suggest").Want(0, "- late.test")
}

func TestSuggestNamesAHostOnceThatWasRefusedAndThenAllowed(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("late.test", nil)
	task := n.Host.Start(n.BoxedCommand("until curl -s https://late.test/ && [ -e go ]; do sleep 0.02; done"))
	task.Await("--allow late.test")
	n.Postern("allow", "late.test").Want(0)
	n.Postern("allow", "late.test").Want(0)
	n.Write("go", "")
	task.Wait().Want(0, "hello from late.test")
	if suggested := n.Postern("suggest").Want(0).Stdout; strings.Count(suggested, "- late.test") != 1 {
		t.Errorf("got\n%s", suggested)
	}
}

func TestLiveRuleLiftsNoLimitOnAnyPort(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	site := n.Web("a.example.test", nil)
	n.Policy(`network: {allow: [{host: "*.example.test:80", methods: [GET]}]}`)
	task := startWaiting(n, "curl -sS -d x http://a.example.test/plain; curl -sS -d x https://a.example.test/tls")
	n.Postern("allow", "a.example.test").Want(2, "a.example.test:80 is allowed already", "postern allow a.example.test:443")
	n.Postern("allow", "a.example.test:443").Want(0)
	n.Write("go", "")
	task.Wait().Want(0)
	n.Events().Want(t, event.Event{Verdict: event.Deny, Reason: event.Method, Port: 80})
	if got := site.Requests(); len(got) != 1 || !strings.Contains(got[0], "/tls") {
		t.Errorf("the server got %q", got)
	}
}

func TestNoSignalEndsInit(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	// Go tells a signal from sigqueue apart from one from kill.
	n.Boxed(`for signal in $(seq 64); do /bin/kill -$signal 1; /bin/kill -q 1 -$signal 1; done; sleep 0.1; echo alive`).
		Want(0, "alive").Without("goroutine")
}

func TestTaskStartsWithTheSignalsThatItWouldHaveOutside(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	command := []string{"grep", "^Sig\\(Ign\\|Blk\\)", "/proc/self/status"}
	outside := n.Run(n.Command(command[0], command[1:]...)).Want(0, "SigIgn")
	inside := n.Postern(append([]string{"run", "-q"}, command...)...).Want(0)
	if inside.Stdout != outside.Stdout {
		t.Errorf("in the box:\n%soutside:\n%s", inside.Stdout, outside.Stdout)
	}
}
