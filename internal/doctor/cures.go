package doctor

import (
	"io/fs"
	"os"
	"strings"

	"github.com/postern/postern/internal/sys/inpod"
)

// host is the machine that a cure is for, as its files describe it.
type host struct {
	root fs.FS
}

func thisHost() host { return host{os.DirFS("/")} }

// family is how a group of distributions names things.
type family struct {
	bwrap, qemu string
	// modules installs the netfilter modules, where they are a package of their own.
	modules string
	// kernel installs a later kernel, where the distribution offers one.
	kernel string
}

// families are keyed by the ID and ID_LIKE words of os-release.
var families = map[string]family{
	"ubuntu": {
		bwrap:   "sudo apt install bubblewrap",
		qemu:    "sudo apt install qemu-system-x86",
		modules: "sudo apt install linux-modules-extra-$(uname -r)",
		kernel:  "sudo apt install linux-generic-hwe-$(lsb_release -rs)",
	},
	"debian": {bwrap: "sudo apt install bubblewrap", qemu: "sudo apt install qemu-system-x86"},
	"fedora": {
		bwrap: "sudo dnf install bubblewrap", qemu: "sudo dnf install qemu-system-x86-core",
		modules: "sudo dnf install kernel-modules kernel-modules-extra",
	},
	"arch":   {bwrap: "sudo pacman -S bubblewrap", qemu: "sudo pacman -S qemu-system-x86"},
	"suse":   {bwrap: "sudo zypper install bubblewrap", qemu: "sudo zypper install qemu-x86", modules: "sudo zypper install kernel-default"},
	"alpine": {bwrap: "sudo apk add bubblewrap", qemu: "sudo apk add qemu-system-x86_64"},
	"gentoo": {bwrap: "sudo emerge sys-apps/bubblewrap"},
	"void":   {bwrap: "sudo xbps-install bubblewrap"},
	"nixos":  {bwrap: "nix-env -iA nixos.bubblewrap"},
}

// read returns "" for a file that is absent, which is then not the cause of anything.
func (h host) read(path string) string {
	content, _ := fs.ReadFile(h.root, path)
	return strings.TrimSpace(string(content))
}

func (h host) family() family {
	release := h.read("etc/os-release")
	if release == "" {
		release = h.read("usr/lib/os-release")
	}
	for _, key := range []string{"ID=", "ID_LIKE="} {
		for line := range strings.Lines(release) {
			value, found := strings.CutPrefix(strings.TrimSpace(line), key)
			for id := range strings.FieldsSeq(strings.Trim(value, `"'`)) {
				if f, known := families[id]; found && known {
					return f
				}
			}
		}
	}
	return family{}
}

func (h host) kernelCure() string {
	switch command := h.family().kernel; {
	case strings.Contains(strings.ToLower(h.read("proc/sys/kernel/osrelease")), "microsoft"):
		return "In Windows, use WSL 2 and run: wsl --update"
	case command != "":
		return "Install a later kernel and restart: " + command
	}
	return "Upgrade the kernel, or the distribution"
}

func (h host) bwrapCure() string {
	const newer = "\nIf that is older than 0.8, upgrade the distribution or build bubblewrap from its source"
	if command := h.family().bwrap; command != "" {
		return "Install it: " + command + newer
	}
	return "Install your distribution's bubblewrap package" + newer
}

func (h host) qemuCure() string {
	if command := h.family().qemu; command != "" {
		return "Install it: " + command
	}
	return "Install your distribution's package of qemu-system-x86_64"
}

func (h host) modulesCure() string {
	cure := "Load the kernel's modules: sudo modprobe -a nf_tables nft_tproxy nft_reject_inet nft_log nfnetlink_log"
	if command := h.family().modules; command != "" {
		return cure + "\nIf one is missing: " + command
	}
	return cure + "\nIf one is missing and the kernel was just upgraded, restart"
}

func (h host) namespaceCure() string {
	setting := func(assignment string) string {
		return "Switch them on: echo " + assignment + " | sudo tee /etc/sysctl.d/60-postern.conf && sudo sysctl --system"
	}
	switch {
	case inpod.Here():
		return inpod.NamespaceCure
	case h.read("proc/sys/user/max_user_namespaces") == "0":
		return setting("user.max_user_namespaces=15000")
	case h.read("proc/sys/kernel/unprivileged_userns_clone") == "0":
		return setting("kernel.unprivileged_userns_clone=1")
	case h.read("proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts them. Give Postern a profile:\n" +
			"  postern doctor --apparmor-profile | sudo tee /etc/apparmor.d/postern\n" +
			"  sudo apparmor_parser -r /etc/apparmor.d/postern"
	case h.has(".dockerenv") || h.has("run/.containerenv"):
		return "This is a container, and its engine blocks them. Confine it from outside with `postern attach` or `postern sidecar`,\n" +
			"or start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	}
	return "They are used up (see `sysctl user`), or a seccomp filter or a security module blocks them (see `sudo dmesg`)"
}

func (h host) has(path string) bool {
	_, err := fs.Stat(h.root, path)
	return err == nil
}
