package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/reexec"
)

// StageRole is the part that the binary plays in StageMain. A stage is a part
// of the examination that runs as a process of its own.
const StageRole reexec.Role = "postern-doctor"

const (
	stageNamespaces = "namespaces"
	stageRules      = "rules"
	stageWorld      = "world"
	stageClient     = "client" // in the box; the others are in namespaces of the doctor's
)

const stageTimeout = 2 * time.Minute

// StageMain runs the stage that its first argument names. The others are flags for the world's run.
func StageMain(args []string) error {
	if len(args) == 0 {
		return reexec.ErrStartedByHand
	}
	name := args[0]
	if name == stageClient {
		return runClient(os.Stdout)
	}
	if err := claimNamespaces(); err != nil {
		return err
	}
	switch name {
	case stageNamespaces:
		return nil
	case stageRules:
		_, err := netns.Install()
		return err
	case stageWorld:
		return runWorld(os.Stdout, args[1:])
	}
	return reexec.ErrStartedByHand
}

// claimNamespaces makes sure that the mounts and routes which a stage changes are its own.
func claimNamespaces() error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	if os.Getpid() != 1 || os.Getppid() != 0 || slices.ContainsFunc(links, isUp) {
		return reexec.ErrStartedByHand
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return os.NewSyscallError("make the mounts private", err)
	}
	err = unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	return os.NewSyscallError("mount /proc", err)
}

func isUp(link netlink.Link) bool { return link.Attrs().RawFlags&unix.IFF_UP != 0 }

// startStage runs a stage to its end, in new network, mount and PID namespaces.
func startStage(ctx context.Context, name, dir string, env []string, out io.Writer, flags ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stageTimeout, fmt.Errorf("the trial did not end within %v", stageTimeout))
	defer cancel()
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	defer runtime.UnlockOSThread()
	command := func() *exec.Cmd {
		cmd := reexec.Command(ctx, append([]string{StageRole.Arg(), name}, flags...)...)
		cmd.Dir = dir
		cmd.Env = append(cmd.Env, env...)
		cmd.Stdout = out
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
		return cmd
	}
	// Root's box is built another way inside a user namespace, so its world does without one if it can.
	if name == stageWorld && os.Geteuid() == 0 {
		if err := reexec.Run(command()); !errors.Is(err, syscall.EPERM) {
			return explainStage(ctx, err)
		}
	}
	// The user's ids stay, so that the trial's box is built as a real one would be.
	cmd := command()
	reexec.InNewUserNamespace(cmd, reexec.OwnIDs(), reexec.OwnIDs())
	cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE}
	return explainStage(ctx, reexec.Run(cmd))
}

func explainStage(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errno, notStarted := errors.AsType[syscall.Errno](err); notStarted {
		return fmt.Errorf("cannot create them: %w", errno)
	}
	return err
}
