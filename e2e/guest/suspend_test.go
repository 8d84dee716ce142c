package guest

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
)

// awaitFreeze waits until a run, its QEMU and its file server are all stopped.
// With --scratch they must be, since nobody measures while Postern is suspended.
func awaitFreeze(n *testnet.Net, run *testnet.Process) {
	n.Shell(fmt.Sprintf(`below() { echo $1; for child in $(pgrep -P $1); do below $child; done; }
		until [ $(ps -o stat= -p "$(below %d | xargs)" | grep -c ^T) = 3 ]; do sleep 0.1; done`, run.Cmd.Process.Pid)).Want(0)
}

// TestAsRoot presses Ctrl-Z on a terminal.
func TestSuspendedWithoutATerminal(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	// A shell cannot stop while it waits in vfork for a child that has stopped, so this one starts no program in the foreground.
	run := n.Host.Start(n.BoxedCommand("trap 'exit 3' CONT; sleep 1000 & echo up; wait",
		"--tier", "vm", "--vm-emulate", "--vm-kernel", testnet.Kernel(t), "--cpus", "1", "--memory", "256M", "--scratch", "20M"))
	run.Await("up\n")
	testnet.Must(t, run.Cmd.Process.Signal(unix.SIGTSTP))
	awaitFreeze(n, run)
	testnet.Must(t, run.Cmd.Process.Signal(unix.SIGCONT))
	run.Wait().Want(3)
}
