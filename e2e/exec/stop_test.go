package exec

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/record"
)

func TestStop(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		status int
	}{
		"a task that cleans up":    {`trap 'sleep 0.2; exit 3' TERM; echo ready; while :; do sleep 0.02 || :; done`, 3},
		"a task that ignores it":   {`trap '' TERM; echo ready; sleep 1000`, 137},
		"a child that ignores it":  {`(trap '' TERM; echo ready; sleep 1000); true`, 143},
		"a task that is suspended": {`(until grep -q '^State:.T' /proc/$$/status; do sleep 0.01; done; echo ready) & kill -STOP $$`, 143},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			run := n.Host.Start(n.BoxedCommand(c.script))
			run.Await("ready")
			n.Postern("stop").Want(0, "has ended")
			if state := n.LastRun().State; state != record.Finished {
				t.Errorf("stop returned while the record was %s", state)
			}
			run.Wait().Want(c.status)
		})
	}
}

func TestStopWaitsForWhatOutlivesTheTask(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("server", `trap 'sleep 0.3; echo saved $1; exit 4' TERM; echo ready; while :; do sleep 0.02 || :; done`)
	run := n.Host.Start(n.BoxedCommand("sh server child; echo unreachable"))
	run.Await("ready")
	exec := startExec(n, "exec sh server exec")
	exec.Await("ready")
	n.Postern("stop").Want(0, "exit 143")
	run.Wait().Want(143, "saved child")
	exec.Wait().Want(4, "saved exec")
}

func TestStopOfADisposableRunWritesItsPatch(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	startRun(n, "echo one >task.txt", "--disposable", "--record", "../record")
	execScript(n, "echo two >exec.txt", "--run", "../record").Want(0)
	n.Postern("stop", "../record").Want(0, "postern diff")
	n.Postern("diff", "../record").Want(0, "+one", "+two")
	n.Shell("test ! -e exec.txt").Want(0)
}

func TestRunThatIsSuspended(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	c := openConsole(t, n)
	c.enter("postern run -- "+busy+"\r", "busy")
	c.enter("\x1a", "Stopped", "host> ")
	execScript(n, "true").Want(125, "is suspended", "fg")
	n.Postern("stop").Want(0, "exit 143")
	c.enter("echo ali''ve\r", "alive")
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Boxed("sleep 1000", "--timeout", "500ms", "--quiet").Want(124, "reached its --timeout of 500ms")
	n.Postern("status").Want(0, "exit 124", "capped")
	n.Postern("verify").Want(0, "intact")
	n.Boxed("exit 3", "--timeout", "1h").Want(3).Without("timeout")
	n.Postern("status").Want(0, "timeout cap", "1h0m0s")
	n.Boxed("sleep 1000", "--timeout", "1ns").Want(124)
}

func TestTimeoutHoldsForATaskThatSuspendsItsRun(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	c := openConsole(t, n)
	c.enter("postern run --timeout 3s -- sh -c 'sleep 1000 & kill -STOP $$'\r", "reached its --timeout")
	n.Postern("status").Want(0, "exit 124")
}
