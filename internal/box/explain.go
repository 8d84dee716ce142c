package box

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/inpod"
)

// FindBwrap returns the bwrap to use, never one that a task could have written.
func FindBwrap(writable []string) (string, error) {
	path, err := hostpath.LookPath("bwrap", writable)
	if err != nil {
		return "", cure.With(err, "Install bubblewrap: `sudo apt install bubblewrap`, or the package of that name with dnf, pacman, zypper or apk")
	}
	return path, nil
}

func explainSpawn(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.EAGAIN, syscall.ENOMEM:
		return cure.With(fmt.Errorf("cannot start the box: %w", errno),
			"Check the limits that `ulimit -a` shows")
	}
	return cure.With(fmt.Errorf("cannot create a user namespace: %w", cmp.Or(errors.Unwrap(err), err)),
		"%s", namespaceCure())
}

// namespaceCure names the switch that keeps this user from user namespaces.
func namespaceCure() string {
	switch {
	case inpod.Here():
		return inpod.NamespaceCure
	case sysctl("user/max_user_namespaces") == "0":
		return "User namespaces are switched off. Switch them on with `sudo sysctl user.max_user_namespaces=15000`"
	case sysctl("kernel/unprivileged_userns_clone") == "0":
		return "User namespaces are switched off for ordinary users. Switch them on with `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces here. Install Postern's profile as `postern doctor` shows"
	}
	return "User namespaces are blocked or used up here, as in most containers. Check `sysctl user.max_user_namespaces`, or run `postern doctor`"
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name) // an absent switch is not the cause
	return strings.TrimSpace(string(value))
}

func readOutput(output *os.File) string {
	buffer := make([]byte, 4096)
	_ = output.SetReadDeadline(time.Now().Add(time.Second))
	n, _ := output.Read(buffer) // the last words are one short write
	return strings.TrimSpace(string(buffer[:n]))
}

func explainOutput(output string) error {
	advice := "`postern doctor` checks what this host lacks"
	switch {
	case output == "":
		return errors.New("the box ended unexpectedly; one of Postern's processes was killed")
	case hasOwnCure(output):
		return errors.New(output)
	case strings.Contains(output, "nftables") || strings.Contains(output, "NFLOG") || strings.Contains(output, "netfilter"):
		advice = "The kernel needs these modules: sudo modprobe -a nf_tables nft_tproxy nft_reject_inet nft_log nfnetlink_log"
	case strings.Contains(output, "namespace") || strings.Contains(strings.ToLower(output), "operation not permitted"):
		advice = namespaceCure()
	case strings.Contains(output, "function not implemented"):
		advice = "Postern needs Linux 5.12 or later"
	}
	return cure.With(fmt.Errorf("the box failed: %s", output),
		"%s", advice)
}

// hasOwnCure reports whether the helper or init has printed a cure. As cure.Explain spells
// it, that is a last line which starts with a capital, as no error's message does.
func hasOwnCure(output string) bool {
	end := strings.LastIndexByte(output, '\n')
	if end < 0 {
		return false
	}
	first, _ := utf8.DecodeRuneInString(output[end+1:])
	return unicode.IsUpper(first)
}
