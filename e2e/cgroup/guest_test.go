//go:build systemdguest

package cgroup

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/e2e/testnet"
)

const patience = 25 * time.Minute

// furnish makes the guest's disk in the current folder, with the cases that are there already.
const furnish = `
cp -a "$REPO/.tools/systemd-guest/." root
cp -r "$REPO/e2e/cgroup/testdata/." root
mkdir -p root/dev root/proc root/sys root/run root/tmp root/var/tmp root/root root/home/tester/work root/home/other/work
cp -r "$REPO"/.tools/vm/kernel/lib/modules root/usr/lib/
chroot root depmod "$(ls root/usr/lib/modules)"
chroot root systemd-sysusers
chown -R 1000:1000 root/home/tester
chown -R 1001:1001 root/home/other
CGO_ENABLED=0 go build -C "$REPO" -buildvcs=false -o "$PWD/root/usr/bin/postern" ./cmd/postern
/sbin/mke2fs -q -t ext4 -d root disk 700M
rm -r root
cp "$REPO"/.tools/vm/kernel/boot/vmlinuz-* kernel
`

// boot runs each script in a guest, and returns what each printed, by its name.
func boot(t *testing.T, scripts map[string]string) map[string]string {
	dir := t.TempDir()
	repo, err := filepath.Abs("../..")
	testnet.Must(t, err)
	testnet.Must(t, os.MkdirAll(filepath.Join(dir, "root/cases"), 0o755))
	for name, script := range scripts {
		testnet.Must(t, os.WriteFile(filepath.Join(dir, "root/cases", name), []byte(script), 0o644))
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	run := func(command ...string) {
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "REPO="+repo)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command[0], err, output)
		}
	}
	run("sh", "-ec", furnish)
	t.Cleanup(func() {
		if console, err := os.ReadFile(filepath.Join(dir, "console")); err == nil && t.Failed() {
			t.Logf("the guest's console:\n%s", console)
		}
	})
	run("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-accel", "tcg", "-M", "q35", "-m", "768", "-serial", "file:console", "-serial", "file:results",
		"-drive", "file=disk,format=raw,if=none,id=disk,cache=unsafe", "-device", "nvme,drive=disk,serial=root", "-kernel", "kernel",
		"-append", "root=/dev/nvme0n1 rootwait rw init=/lib/systemd/systemd systemd.unit=cases.service "+
			"console=ttyS0 quiet systemd.journald.forward_to_console=1 panic=-1 cryptomgr.notests")
	results, err := os.ReadFile(filepath.Join(dir, "results"))
	testnet.Must(t, err)
	outputs := make(map[string]string)
	for section := range strings.SplitSeq(strings.ReplaceAll(string(results), "\r", ""), "=== ") {
		name, output, _ := strings.Cut(section, "\n")
		outputs[name] = output
	}
	return outputs
}
