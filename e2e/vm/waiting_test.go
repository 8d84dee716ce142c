package vm

import (
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// A stopped QEMU is a guest that hangs. Postern's patience runs out while the other tests go on.
func TestAGuestThatHangs(t *testing.T) {
	g := boot(t, testnet.New(t))
	g.endBy(func() {
		testnet.Must(t, syscall.Kill(g.process(qemu), syscall.SIGSTOP))
		t.Parallel()
	}).Want(125, "the guest hangs")
}
