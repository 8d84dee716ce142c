package run

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// If the box had a file of its own there, `make test-race` would lose the reports of its init.
func TestBoxSharesTheRaceLogWithItsHost(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	const identify = "test -w " + testnet.RaceLog + "; stat -c 'file %d:%i' " + testnet.RaceLog
	n.Boxed(identify).Want(0, n.Shell(identify).Want(0, "file ").Stdout)
}
