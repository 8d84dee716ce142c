package bench

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
	"github.com/postern/postern/internal/box/vm"
)

// trivialInit restarts the machine, which ends a QEMU that has -no-reboot.
const trivialInit = `#include <sys/reboot.h>
int main(void) { return reboot(RB_AUTOBOOT); }
`

func (l *lab) inVM() []string {
	return []string{"--tier", "vm", "--vm-emulate", "--vm-kernel", testnet.Kernel(l.tb), "--cpus", "1", "--memory", "512M"}
}

// vmStart compares with the same kernel, command line and size, on a machine with no device.
func (l *lab) vmStart() {
	images, _ := filepath.Glob(testnet.Kernel(l.tb) + "/boot/vmlinuz-*")
	if len(images) != 1 {
		l.tb.Fatalf("the kernel's images are %q", images)
	}
	l.Write("~/bare/init.c", trivialInit)
	l.Shell("cd ~/bare; cc -static -Os -o init init.c; echo init | busybox cpio -o -H newc >initramfs").Want(0)
	bare := strings.Fields("qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot -smp 1 -m 512 -serial null")
	bare = append(bare, vm.ProcessorArgs(true)...)
	bare = append(bare, "-machine", "q35,sata=off,smbus=off,smm=off,vmport=off", "-kernel", images[0], "-initrd", l.Path("~/bare/initramfs"))
	postern := slices.Concat([]string{"postern", "run"}, l.inVM(), []string{"--", "true"})
	compare("start and end of `true` in an emulated guest, ms",
		subject{"Postern", goal{}, timeOf(l.direct, postern...)},
		subject{"bare QEMU", ratioAtMost(1.3), timeOf(l.direct, bare...)})
}

// vmWork has no goals, since most of its time is the emulation's.
func (l *lab) vmWork() {
	const files, fileSize, largeMiB = 2000, 500, 64
	dir := l.makeRepository("~/for-guest", files, fileSize)
	allow := []string{"--allow", traffic.OriginName}
	inGuest := l.startIn(dir, traffic.Boxed(l.Net, append(l.inVM(), allow...)...))
	defer inGuest.Finish()
	inBox := l.startIn(dir, traffic.Boxed(l.Net, allow...))
	defer inBox.Finish()
	both := func(work string, measure func(*traffic.Client) func() float64) {
		compare(work, subject{"emulated guest", goal{}, measure(inGuest)}, subject{"box", goal{}, measure(inBox)})
	}
	copying := func(operands string) func(*traffic.Client) func() float64 {
		command := strings.Fields("dd status=none bs=1M count=64 " + operands)
		return func(c *traffic.Client) func() float64 {
			return rate(c, traffic.Job{Kind: traffic.Execute, Command: command}, megabyte/(largeMiB<<20))
		}
	}
	both("bulk download, MB/s", func(c *traffic.Client) func() float64 { return rate(c, bulkJob, megabyte) })
	both("`git status` on 2,000 files, ms", func(c *traffic.Client) func() float64 { return timeOf(c, "git", "status") })
	both("writing a file of 64 MiB, MB/s", copying("if=/dev/zero of=large"))
	// Without the flag, the guest would read its own cache.
	both("reading it, MB/s", copying("if=large iflag=nocache of=/dev/null"))
}
