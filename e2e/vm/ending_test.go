package vm

import (
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestAKilledQEMU(t *testing.T) {
	t.Parallel()
	g := boot(t, testnet.New(t))
	g.endBy(func() { testnet.Must(t, syscall.Kill(g.process(qemu), syscall.SIGKILL)) }).Want(125, "QEMU was killed by SIGKILL")
}

// A removed file that is still open takes space too, and it is the file server that holds it.
func TestTheScratchCap(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Boxed("exec >/tmp/large; rm /tmp/large; dd if=/dev/zero bs=1M count=20; exec sleep 9999", inVM(t, "--scratch", "10M")...).
		Want(137, "passed its --scratch cap")
}

func TestAnInterruptedBoot(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	g := &guest{Net: n, t: t, run: n.Host.Start(n.BoxedCommand("echo ran", inVM(t)...))}
	testnet.Eventually(t, "QEMU", func() bool { return len(g.find(qemu)) > 0 })
	pid := g.process(qemu)
	testnet.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	testnet.Must(t, g.run.Cmd.Process.Signal(syscall.SIGINT))
	g.run.Wait().Want(125, "ended before its guest was up").Without("ran\n")
	if line := commandLine(pid); line != "" {
		t.Errorf("%q is left", line)
	}
}

func TestWhatStopsTheStart(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Shell("mkfifo ~/pipe").Want(0)
	tools := n.Write("~/tools.yaml", "tools: [{name: fetch, commands: [curl]}]")
	for want, flags := range map[string][]string{
		"--trace cannot work with --tier vm":           {"--trace"},
		"--processes (limits.processes) cannot work":   {"--processes", "100"},
		"--device (filesystem.devices) cannot work":    {"--device", "/dev/null"},
		"--gpu (filesystem.gpu) cannot work":           {"--gpu"},
		"`tools` cannot work":                          {"--policy", tools},
		"the grant of " + n.Path("~/pipe") + " cannot": {"--read", "~/pipe"},
		"a guest cannot have 1.5 processors":           {"--cpus", "1.5"},
		"a guest cannot boot in 64MiB":                 {"--memory", "64M"},
	} {
		n.Boxed("echo ran", inVM(t, flags...)...).Want(125, want).Without("ran\n")
	}
	// The tests' user is in no group that may use KVM, and a machine that lets everyone do so boots the guest.
	if n.Shell("test -w /dev/kvm").Status != 0 {
		n.Boxed("echo ran", "--tier", "vm", "--vm-kernel", testnet.Kernel(t)).Want(125, "cannot use KVM", "--vm-emulate").Without("ran\n")
	}
}
