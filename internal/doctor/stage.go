package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/gateway/netns"
)

// StageFlag is the hidden flag of `postern doctor` that selects a stage: a part
// of the examination that runs as a process of its own.
const StageFlag = "internal-stage"

const (
	stageNamespaces = "namespaces"
	stageRules      = "rules"
	stageWorld      = "world"
	stageClient     = "client" // in the box; the others are in namespaces of the doctor's
)

const stageTimeout = 2 * time.Minute

var errNotStarted = errors.New("only `postern doctor` starts this stage")

// RunStage is the body of a stage's process.
func RunStage(name string, out io.Writer) error {
	if name == stageClient {
		return runClient(out)
	}
	// The stages change mounts and routes, which must be their own.
	if links, err := netlink.LinkList(); err != nil || os.Getpid() != 1 || os.Getppid() != 0 || anyUp(links) {
		return errors.Join(errNotStarted, err)
	}
	if err := errors.Join(
		os.NewSyscallError("make the mounts private", unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")),
		os.NewSyscallError("mount /proc", unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")),
	); err != nil {
		return err
	}
	switch name {
	case stageNamespaces:
		return nil
	case stageRules:
		_, err := netns.Install()
		return err
	case stageWorld:
		return runWorld(out)
	}
	return errNotStarted
}

func anyUp(links []netlink.Link) bool {
	for _, link := range links {
		if link.Attrs().RawFlags&unix.IFF_UP != 0 {
			return true
		}
	}
	return false
}

func stageArgs(name string) []string { return []string{"doctor", "--" + StageFlag, name} }

// startStage runs a stage to its end, in new network, mount and PID namespaces.
func startStage(ctx context.Context, name, dir string, env []string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	defer runtime.UnlockOSThread()
	var complaint bytes.Buffer
	run := func(attributes *syscall.SysProcAttr) error {
		cmd := exec.CommandContext(ctx, "/proc/self/exe", stageArgs(name)...)
		cmd.Args[0], cmd.Dir, cmd.Env = "postern", dir, append([]string{}, env...)
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = out, &complaint, attributes
		attributes.Cloneflags |= syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID
		attributes.Pdeathsig = syscall.SIGKILL
		return cmd.Run()
	}
	// Root's box is built another way inside a user namespace, so its world does without one if it can.
	var err error = syscall.EPERM
	if name == stageWorld && os.Geteuid() == 0 {
		err = run(new(syscall.SysProcAttr))
	}
	if errors.Is(err, syscall.EPERM) {
		err = run(asSameUser())
	}
	switch errno, notStarted := errors.AsType[syscall.Errno](err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case notStarted:
		return fmt.Errorf("cannot create them: %w", errno)
	case complaint.Len() > 0:
		return errors.New(strings.TrimPrefix(strings.TrimSpace(complaint.String()), "postern: "))
	}
	return err
}

// asSameUser keeps the user's ids, so that the trial's box is built as a real one would be.
func asSameUser() *syscall.SysProcAttr {
	uid, gid := os.Geteuid(), os.Getegid()
	return &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE},
	}
}
