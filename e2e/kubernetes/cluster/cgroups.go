package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
)

const cgroupRoot = "/sys/fs/cgroup"

// Main is the body of a TestMain, as testnet.Main is. The process may then start one cluster.
func Main(run func() int, packages ...string) int {
	return testnet.MainWith(makeCgroups, run, packages...)
}

// cgroups returns the cluster's group in each hierarchy. They are below the caller's, so its limits still hold.
func cgroups() ([]string, error) {
	var mounted unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &mounted); err != nil {
		return nil, err
	}
	if mounted.Type == unix.CGROUP2_SUPER_MAGIC {
		return nil, errors.New("the test cluster needs cgroup v1, and this machine has only cgroup v2")
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var groups []string
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		groups = append(groups, filepath.Join(cgroupRoot, hierarchy, fields[2], filepath.Base(testnet.Root())))
	}
	return groups, nil
}

// sweep waits for the end of its input. It then removes the tests' folder, and the groups once the kernel has emptied them.
const sweep = `
read -r _
folder=$1; shift
for group; do
	tries=600
	while [ -d "$group" ] && ! find "$group" -depth -type d -delete 2>/dev/null; do
		tries=$((tries - 1)); [ $tries -gt 0 ] || exit 1
		sleep 0.1
	done
done
rm -rf "$folder"`

// makeCgroups makes the only part of a cluster that does not end with its namespaces.
// A process in a session of its own removes them, so that happens even if the tests are killed.
func makeCgroups() (undo func(), err error) {
	groups, err := cgroups()
	if err != nil {
		return nil, err
	}
	sweeper := exec.Command("sh", append([]string{"-c", sweep, "sweep", testnet.Root()}, groups...)...)
	sweeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := sweeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := sweeper.Start(); err != nil {
		return nil, err
	}
	undo = func() {
		lifeline.Close()
		if err := sweeper.Wait(); err != nil {
			fmt.Fprintf(os.Stderr, "cannot remove the cgroups %s: %v\n", groups, err)
		}
	}
	for _, group := range groups {
		if err := makeCgroup(group); err != nil {
			undo()
			return nil, err
		}
	}
	return undo, nil
}

func makeCgroup(group string) error {
	if err := os.Mkdir(group, 0o755); err != nil {
		return err
	}
	if !strings.HasPrefix(group, cgroupRoot+"/cpuset/") {
		return nil
	}
	// A new cpuset has no processors and no memory.
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		inherited, err := os.ReadFile(filepath.Join(filepath.Dir(group), file))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(group, file), inherited, 0); err != nil {
			return err
		}
	}
	return nil
}
