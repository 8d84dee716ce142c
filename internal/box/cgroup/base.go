package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/hostpath"
)

// Root is where the cgroups are mounted.
const Root = "/sys/fs/cgroup"

// ownCgroup returns the folder of this process's cgroup.
func ownCgroup() (string, error) {
	var mounted unix.Statfs_t
	if unix.Statfs(Root, &mounted) != nil || mounted.Type != unix.CGROUP2_SUPER_MAGIC {
		return "", errNotVersion2()
	}
	for line := range strings.Lines(read("/proc/self", "cgroup")) {
		if path, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::"); ok {
			return filepath.Join(Root, filepath.Clean(path)), nil
		}
	}
	return "", errNotVersion2()
}

// findBase returns a cgroup whose children have the controllers. This process is in or below
// it, since the kernel lets a process be started only in a cgroup of the same delegated tree.
func findBase(own string, controllers []string) (string, error) {
	var systemdErr error
	if isManagedBySystemd(own) {
		delegated, err := getDelegated(own)
		if err == nil {
			return delegated, stepAside(delegated, controllers)
		}
		systemdErr = fmt.Errorf("systemd gave it none: %w", err)
	}
	parent := filepath.Dir(own)
	switch {
	case isWritable(own) && isMachinesRoot(own):
		return own, enable(own, controllers)
	case isWritable(own) && isAloneIn(own):
		return own, stepAside(own, controllers)
	case own != Root && isWritable(parent):
		return parent, enable(parent, controllers)
	}
	return "", errNoCgroup(own, systemdErr)
}

// stepAside moves this process down from a cgroup in which it is alone. Only
// a cgroup that has no process of its own can give its children controllers.
func stepAside(dir string, controllers []string) error {
	aside := filepath.Join(dir, "postern")
	if err := os.Mkdir(aside, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if err := write(aside, "cgroup.procs", strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	return enable(dir, controllers)
}

// isMachinesRoot is false for the root of a container, which the kernel treats like any other cgroup.
func isMachinesRoot(dir string) bool { return read(dir, "cgroup.type") == "" }

func isAloneIn(dir string) bool { return read(dir, "cgroup.procs") == strconv.Itoa(os.Getpid()) }

func isWritable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}

// limitsOn returns the files that limit a cgroup's memory or processors, the nearest first.
func limitsOn(own string) []string {
	var files []string
	for dir := own; hostpath.Within(dir, Root); dir = filepath.Dir(dir) {
		for _, name := range []string{"memory.max", "memory.high", "cpu.max"} {
			if limit := read(dir, name); limit != "" && !strings.HasPrefix(limit, "max") {
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	return files
}

// noteOnLeaving says if a task below base will be free of one of the limits that the user had put on Postern.
func noteOnLeaving(limits []string, base string) string {
	for _, file := range limits {
		if !hostpath.Within(base, filepath.Dir(file)) {
			return fmt.Sprintf("the task has a cgroup of its own for its caps, so %s does not apply to it", file)
		}
	}
	return ""
}
