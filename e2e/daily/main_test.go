// Package daily runs a developer's real tools in the box.
package daily

import (
	"os"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) {
	os.Exit(testnet.Main(m.Run, "github.com/postern/postern/e2e/daily/streamclient"))
}

// serveInWorld starts a server program in the world, and waits until it listens.
func serveInWorld(t *testing.T, n *testnet.Net, address string, asRoot bool, name string, args ...string) {
	t.Helper()
	cmd := n.Command(name, args...)
	if asRoot {
		cmd.SysProcAttr.Credential = nil
	}
	server := n.World.Start(cmd)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s said: %s%s", name, &server.Stdout, &server.Stderr)
		}
	})
	testnet.Eventually(t, name+" to listen", func() bool {
		conn, err := n.World.DialContext(t.Context(), "tcp", address)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}
