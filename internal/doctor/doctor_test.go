package doctor

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestCures(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "") // the tests themselves may run in a pod
	for _, c := range []struct {
		file, content string
		cure          func(host) string
		want          string
	}{
		{"etc/os-release", "ID=debian", host.bwrapCure, "sudo apt install bubblewrap"},
		{"etc/os-release", "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", host.bwrapCure, "sudo dnf install bubblewrap"},
		{"usr/lib/os-release", "ID=manjaro\nID_LIKE=arch", host.bwrapCure, "sudo pacman -S bubblewrap"},
		{"etc/os-release", "ID=opensuse-leap\nID_LIKE=\"suse opensuse\"", host.bwrapCure, "sudo zypper install bubblewrap"},
		{"etc/os-release", "ID=unheard-of", host.bwrapCure, "your distribution's bubblewrap"},
		{"etc/os-release", "ID_LIKE=debian\nID=ubuntu", host.modulesCure, "linux-modules-extra"},
		{"etc/os-release", "ID=ubuntu", host.kernelCure, "linux-generic-hwe"},
		{"proc/sys/kernel/osrelease", "4.4.0-19041-Microsoft", host.kernelCure, "wsl --update"},
		{"proc/sys/user/max_user_namespaces", "0\n", host.namespaceCure, "user.max_user_namespaces="},
		{"proc/sys/kernel/unprivileged_userns_clone", "0\n", host.namespaceCure, "kernel.unprivileged_userns_clone=1"},
		{"proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", host.namespaceCure, "--apparmor-profile"},
		{".dockerenv", "", host.namespaceCure, "postern sidecar"},
	} {
		if got := c.cure(host{fstest.MapFS{c.file: {Data: []byte(c.content)}}}); !strings.Contains(got, c.want) {
			t.Errorf("with %q in %s the cure is %q, want %q", c.content, c.file, got, c.want)
		}
	}
}

func TestCureInAPodIsNotAboutTheNode(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "10.96.0.1")
	ubuntu := host{fstest.MapFS{"proc/sys/kernel/apparmor_restrict_unprivileged_userns": {Data: []byte("1")}}}
	got := ubuntu.namespaceCure()
	if !strings.Contains(got, "hostUsers: false") || strings.Contains(got, "sudo") {
		t.Errorf("the cure is %q", got)
	}
}

func TestAtLeast(t *testing.T) {
	for version, want := range map[string]bool{"5.12": true, "5.11.22": false, "5.4.0-150-generic": false, "6.1.0-18-amd64": true, "10.0": true, "": false} {
		if got := atLeast(version, 5, 12); got != want {
			t.Errorf("atLeast(%q, 5, 12) = %v", version, got)
		}
	}
}

func TestProfileRefusesAPathThatIsAPattern(t *testing.T) {
	if _, err := AppArmorProfile("/opt/*/postern"); err == nil {
		t.Error("it was accepted")
	}
}
