package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestSetupAndThenDoctor(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	useOwnApt(n)
	n.Postern("doctor").Want(0).Without("guest", "QEMU")
	n.Postern("vm", "setup").Want(2, "apt knows neither", "apt-get update")

	real, err := os.ReadFile(testnet.KernelPackage(t))
	testnet.Must(t, err)
	n.Write("~/repository/kernel.deb", string(real))
	name := strings.TrimSpace(n.Shell("dpkg-deb --field ~/repository/kernel.deb Package").Want(0).Stdout)
	version := strings.TrimPrefix(name, "linux-image-")
	buildPackage(n, "linux-image-cloud-amd64", "Depends: "+name+"\n", "")
	serveRepository(n)
	n.Shell("apt-get update").Want(0)

	// Whether anything else is needed depends on the machine's KVM.
	status := n.Shell("test -w /dev/kvm").Status
	digest, _, _ := strings.Cut(n.Shell("sha256sum "+testnet.Kernel(t)+"/boot/vmlinuz-*").Want(0).Stdout, " ")
	n.Postern("vm", "setup").Want(status, "Linux "+version, "sha256:"+digest, "qemu-system-x86_64", "accelerator")

	// An interrupted download takes nothing away.
	interruptSetup(t, n)

	// A package without a kernel takes nothing away.
	n.Postern("vm", "setup", n.Path("~/repository/linux-image-cloud-amd64_1_all.deb")).Want(2, "the package holds no kernel")
	n.Postern("vm", "setup", "absent.deb").Want(2, "cannot unpack absent.deb")
	n.Shell("ls ~/.local/state/postern/vm").Want(0, "kernel-v1").Without("unfinished")

	n.Postern("doctor", "--vm-emulate").
		Want(0, "Linux "+version, "ok       guest            one request passed", "Postern works here")
	n.Postern("doctor", "--vm-emulate", "--vm-kernel", n.Mkdir("~/empty")).Want(1, "FAILED   guest kernel", "holds no kernel", "untried  guest")
	n.Postern("doctor", "--tier", "box").Want(0).Without("guest")

	bwrapOnly := n.Mkdir("~/bin")
	n.Shell("ln -s $(command -v bwrap) ~/bin").Want(0)
	n.Env = append(n.Env, "PATH="+bwrapOnly)
	n.Postern("doctor").Want(1, "FAILED   QEMU", "sudo apt install qemu-system-x86", "untried  guest")
}

// interruptSetup presses Ctrl-C while apt waits for a proxy that never answers.
func interruptSetup(t *testing.T, n *testnet.Net) {
	t.Helper()
	silent := n.Host.Listen("127.0.0.1:3128")
	cmd := n.Command("postern", "vm", "setup")
	cmd.Env = append(slices.Clone(cmd.Env), "https_proxy=http://127.0.0.1:3128")
	setup := n.Host.Start(cmd)
	conn, err := silent.Accept()
	testnet.Must(t, err)
	testnet.Must(t, cmd.Process.Signal(os.Interrupt))
	conn.Close() // a terminal would have interrupted apt's own children too
	setup.Wait().Want(2, "interrupted, and has changed nothing")
}

// useOwnApt gives the user's apt its own lists and settings, so that it knows only the test's repository.
func useOwnApt(n *testnet.Net) {
	root := filepath.Dir(n.Write("~/apt/status", ""))
	n.Write("~/apt/etc/apt/sources.list", aptSource+"\n")
	for _, dir := range []string{"etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"} {
		n.Mkdir("~/apt/" + dir)
	}
	config := n.Write("~/apt/config", fmt.Sprintf("Dir %q;\nDir::State::status %q;\n", root, root+"/status"))
	n.Env = append(n.Env, "APT_CONFIG="+config)
}
