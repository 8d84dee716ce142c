// Package testnet runs the real binary, as an ordinary user, in a closed
// network of namespaces with its own resolver, CA and servers.
//
// It needs root to make that network and that user. Without root the tests
// fail; they never skip.
package testnet

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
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
	var status int
	var err error
	switch os.Getenv(stageVariable) {
	case "":
		status, err = enterNamespaces(packages)
	case "init":
		status, err = actAsInit()
	default:
		if err = furnish(); err == nil {
			status = run()
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testnet:", err)
		return 1
	}
	return status
}

func enterNamespaces(packages []string) (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("these tests need root to make their network and their user; `make test` uses sudo for them")
	}
	root, err := os.MkdirTemp("/var/tmp", "postern-test-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(root)
	unix.Umask(0o022)
	if err := errors.Join(os.Chmod(root, 0o755), os.Setenv(rootVariable, root), os.Mkdir(GoRoot(), 0o755)); err != nil {
		return 0, err
	}
	build := exec.Command("go", append([]string{"build", "-trimpath", "-buildvcs=false", "-o", root + "/bin/", "github.com/postern/postern/cmd/postern"}, packages...)...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("go build: %w\n%s", err, output)
	}
	// Under nohup or in a background job these are ignored, and every command would inherit that.
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	cmd := again("init")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC, Pdeathsig: unix.SIGKILL}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

func again(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"="+stage)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// actAsInit collects orphans while the tests run.
func actAsInit() (int, error) {
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), unix.Mount("proc", "/proc", "proc", 0, "")); err != nil {
		return 0, err
	}
	tests := again("tests")
	if err := tests.Start(); err != nil {
		return 0, err
	}
	for {
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, 0, nil); pid == tests.Process.Pid {
			if !status.Exited() {
				return 0, fmt.Errorf("the tests died of %v", status.Signal())
			}
			return status.ExitStatus(), nil
		}
	}
}

// furnish points this mount namespace at the test network's resolver, CA and user.
func furnish() error {
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	if err := unix.Mount(strings.TrimSpace(string(goRoot)), GoRoot(), "", unix.MS_BIND, ""); err != nil {
		return err
	}
	if err := errors.Join(unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"), unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "")); err != nil {
		return err
	}
	passwd, passwdErr := os.ReadFile("/etc/passwd")
	group, groupErr := os.ReadFile("/etc/group")
	return errors.Join(passwdErr, groupErr,
		cover("/etc/resolv.conf", fmt.Appendf(nil, "nameserver %s\n", ResolverAddr)),
		cover("/etc/hosts", []byte("127.0.0.1 localhost\n::1 localhost\n")),
		cover("/etc/passwd", fmt.Appendf(passwd, "%s:*:%d:%d::%s:/bin/sh\n", User, UID, GID, Root())),
		cover("/etc/group", fmt.Appendf(group, "%s:x:%d:\n", User, GID)),
		cover(CAFile, CA().PEM),
	)
}

func cover(path string, content []byte) error {
	// With systemd-resolved, the path is a link into the /run that was just emptied.
	if target, err := os.Readlink(path); err == nil && strings.Contains(target, "/run/") {
		target = target[strings.Index(target, "/run/"):]
		return errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, content, 0o644))
	}
	source := filepath.Join(Root(), filepath.Base(path))
	if err := os.WriteFile(source, content, 0o644); err != nil {
		return err
	}
	return os.NewSyscallError("cover "+path, unix.Mount(source, path, "", unix.MS_BIND, ""))
}
