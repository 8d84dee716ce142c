// Package live tests changes to a run that is going on, saved rules, and `postern watch`.
package live

import (
	"os"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }

// start runs a script in a box, and returns once that has begun.
func start(n *testnet.Net, script string, flags ...string) *testnet.Process {
	task := n.Host.Start(n.BoxedCommand("echo begun\n"+script, flags...))
	task.Await("begun")
	return task
}

// await is a line of a script that waits for a file in the workspace.
func await(file string) string { return "until [ -e " + file + " ]; do sleep 0.05; done\n" }

// retry is a line of a script that waits until a URL can be fetched.
func retry(url string) string { return "until curl -sf " + url + "; do sleep 0.1; done\n" }

func TestPage(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("example.com", nil)
	n.Web("example.org", nil)
	n.Name("wiki.example.com", "10.0.0.5")
	n.FollowPage("docs/live.md")
}
