// Package exec tests `postern exec`, `postern stop`, and the caps that need no cgroup.
package exec

import (
	"os"
	"slices"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }

// startRun returns once a run has run the script, after which it waits.
func startRun(n *testnet.Net, script string, flags ...string) *testnet.Process {
	run := n.Host.Start(n.BoxedCommand(script+"\necho ready; exec sleep 1000", flags...))
	run.Await("ready")
	return run
}

func startExec(n *testnet.Net, script string, flags ...string) *testnet.Process {
	return n.Host.Start(n.Command("postern", slices.Concat([]string{"exec"}, flags, []string{"--", "sh", "-c", script})...))
}

func execScript(n *testnet.Net, script string, flags ...string) testnet.Result {
	return startExec(n, script, flags...).Wait()
}
