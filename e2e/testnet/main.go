// Package testnet runs the real binary, as an ordinary user, in a closed
// network of namespaces with its own resolver, CA and servers.
//
// It needs root to make that network and that user. Without root the tests
// fail; they never skip.
package testnet

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// The ordinary user that commands run as.
const (
	UID  = 4242
	GID  = 4242
	User = "tester"
)

const (
	stageVariable = "POSTERN_TEST_STAGE"
	rootVariable  = "POSTERN_TEST_ROOT"
)

// Root returns a folder that lasts as long as the test process, and that User can read.
func Root() string { return os.Getenv(rootVariable) }

// Binary returns the path of the postern under test.
func Binary() string { return filepath.Join(Root(), "bin", "postern") }

// GoRoot returns a Go installation that User can read.
func GoRoot() string { return filepath.Join(Root(), "goroot") }

// Main is the body of a TestMain; run is m.Run. It builds postern and the
// other named packages onto the commands' PATH, and starts the test binary
// again in network, mount and PID namespaces of its own, with an empty /run.
// So no test can reach the machine's network, and no process outlives them.
func Main(run func() int, packages ...string) int {
	return MainWith(nil, run, packages...)
}

// Preparation runs outside the tests' namespaces, once Root exists. Its undo runs after they have ended.
type Preparation func() (undo func(), err error)

// MainWith is Main for tests that need something which their namespaces cannot hold.
func MainWith(prepare Preparation, run func() int, packages ...string) int {
	var status int
	var err error
	switch os.Getenv(stageVariable) {
	case "":
		status, err = enterNamespaces(prepare, packages)
	case "init":
		status, err = actAsInit()
	default:
		status, err = runTests(run)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testnet:", err)
		return 1
	}
	return status
}

// enterNamespaces is the first stage, and the only one that sees the machine's network.
func enterNamespaces(prepare Preparation, packages []string) (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("these tests need root to make their network and their user; `make test` uses sudo for them")
	}
	root, err := os.MkdirTemp("/var/tmp", "postern-test-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(root)
	unix.Umask(0o022)
	if err := os.Chmod(root, 0o755); err != nil {
		return 0, err
	}
	if err := os.Setenv(rootVariable, root); err != nil {
		return 0, err
	}
	if prepare != nil {
		undo, err := prepare()
		if err != nil {
			return 0, err
		}
		defer undo()
	}
	if err := installPrograms(packages); err != nil {
		return 0, err
	}
	// Under nohup or in a background job these are ignored, and every command would inherit that.
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	cmd := stageCommand("init")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
		Pdeathsig:  unix.SIGKILL,
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

// binaryVariable names a postern that is built already, so that not every package links its own.
const binaryVariable = "POSTERN_TEST_BINARY"

// installPrograms puts postern and the packages' programs into Binary's folder.
func installPrograms(packages []string) error {
	built := cmp.Or(raceBinary(), os.Getenv(binaryVariable))
	if built == "" {
		return build(append(packages, "github.com/postern/postern/cmd/postern"))
	}
	if output, err := exec.Command("install", "-D", built, Binary()).CombinedOutput(); err != nil {
		return fmt.Errorf("install: %w\n%s", err, output)
	}
	if len(packages) == 0 {
		return nil
	}
	return build(packages)
}

func build(packages []string) error {
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", filepath.Dir(Binary())+"/")
	cmd.Args = append(cmd.Args, packages...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

// stageCommand prepares the test binary to run again, as a later stage.
func stageCommand(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"="+stage)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd
}

// actAsInit is the second stage. It collects orphans while the tests run.
func actAsInit() (int, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return 0, fmt.Errorf("make the mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return 0, fmt.Errorf("mount /proc: %w", err)
	}
	tests := stageCommand("tests")
	if err := tests.Start(); err != nil {
		return 0, err
	}
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, 0, nil)
		if pid != tests.Process.Pid {
			continue
		}
		if !status.Exited() {
			return 0, fmt.Errorf("the tests died of %v", status.Signal())
		}
		return status.ExitStatus(), nil
	}
}

// runTests is the last stage.
func runTests(run func() int) (int, error) {
	if err := furnish(); err != nil {
		return 0, err
	}
	if !UnderRace() {
		return run(), nil
	}
	if err := watchForRaces(); err != nil {
		return 0, err
	}
	status := run()
	return status, racesFound()
}
