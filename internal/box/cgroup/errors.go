package cgroup

import (
	"errors"
	"fmt"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
)

func errNotVersion2() error {
	return cure.With(errors.New(Root+" is not cgroup v2"),
		"Boot with systemd.unified_cgroup_hierarchy=1; under WSL, set kernelCommandLine = cgroup_no_v1=all in .wslconfig")
}

// errNoCgroup takes why systemd did not help, or nil where there is none.
func errNoCgroup(own string, systemdErr error) error {
	err := fmt.Errorf("you may not make a cgroup beside %s, or have Postern alone in it", own)
	if systemdErr == nil {
		return cure.With(err, "Start Postern from a cgroup whose parent you own; in a container, use the engine's own limits")
	}
	return cure.With(fmt.Errorf("%w, and %w", err, systemdErr),
		"Log in through a desktop or ssh, or run `loginctl enable-linger`; Debian also needs the package dbus-user-session")
}

func errNoController(dir string, missing []string) error {
	return cure.With(fmt.Errorf("%s lacks the controller for %s", dir, strings.Join(missing, " and ")),
		"Under systemd, run `sudo systemctl edit user@.service`, add `Delegate=cpu memory pids` under [Service], and log in again; "+
			"otherwise, enable it in the parent's cgroup.subtree_control")
}

func errNoSwapAccounting() error {
	return cure.With(errors.New("the kernel does not count swap by cgroup, so the task could go on there"), "Boot with swapaccount=1")
}

func errCannotEnter(dir string, cause error) error {
	return cure.With(fmt.Errorf("no process can be started in %s: %w", dir, cause),
		"That needs clone3, which a container's seccomp profile may refuse; there, use the engine's own limits")
}
