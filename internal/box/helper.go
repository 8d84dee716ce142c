package box

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
)

// The helper gets a Launch, then the Guards, and last an empty request to end.
type helperRequest struct {
	Launch *launch
	Guards []guard
}

// The first report says that the guards stand; each later one names one that was put back.
type helperReport struct {
	Replaced int
}

type helperConn = wire.Conn[helperReport, helperRequest]

// HelperMain runs the helper until the supervisor is gone or something fails.
func HelperMain() error {
	if os.Getpid() != 1 {
		return reexec.ErrStartedByHand
	}
	if err := unix.CloseRange(initFD, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close_range: %w", err)
	}
	// bwrap finds its child in /proc, which must therefore be this PID namespace's.
	// In a new user namespace, no mount propagates back to the host.
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc in the new namespace: %w", err)
	}
	done := make(chan error, 2)
	// The network is needed last, so it is set up while bwrap works and a processor is idle.
	bwrapStarted := func() { go func() { done <- serveNetwork() }() }
	go func() { done <- serveBox(bwrapStarted) }()
	return <-done
}

func serveNetwork() error {
	socket, err := wire.Inherit(networkFD)
	if err != nil {
		return err
	}
	if err := netns.Tune(); err != nil {
		return err
	}
	holder, err := netns.Install()
	if err != nil {
		return err
	}
	return holder.Serve(socket)
}

func serveBox(bwrapStarted func()) error {
	socket, err := wire.Inherit(controlFD)
	if err != nil {
		return err
	}
	supervisor := wire.New[helperReport, helperRequest](socket)
	request, trees, err := supervisor.Receive()
	if err != nil {
		return err
	}
	if err := request.Launch.stage(trees); err != nil {
		return err
	}
	if err := request.Launch.startBwrap(); err != nil {
		return fmt.Errorf("start %s: %w", request.Launch.Bwrap, err)
	}
	bwrapStarted()
	grafts := request.Launch.Grafts
	detached := make([]int, len(grafts))
	for i, g := range grafts {
		if detached[i], err = g.detach(); err != nil {
			return err
		}
	}
	request, files, err := supervisor.Receive()
	if err != nil {
		return err
	}
	namespace, mountinfo := files[0], files[1]
	defer namespace.Close()
	runtime.LockOSThread() // for good: the thread moves into the box's mounts
	if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)); err != nil {
		return fmt.Errorf("enter the box's mounts: %w", err)
	}
	for i, g := range grafts {
		if err := g.attach(detached[i]); err != nil {
			return err
		}
	}
	return keepGuards(supervisor, request.Guards, mountinfo)
}

// stage makes the sources of bwrap's mounts.
func (l *launch) stage(trees []*os.File) error {
	defer wire.CloseAll(trees)
	// Until now the host's new mounts arrived here: working out the layout may have woken an automounter.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts of the new namespace private: %w", err)
	}
	if l.AsRoot {
		// Root owns the device files, and could change their modes for the whole host.
		if err := unix.MountSetattr(unix.AT_FDCWD, "/dev", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("make /dev read-only: %w", err)
		}
	}
	if err := unix.Mount("tmpfs", layout.Staging, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755"); err != nil {
		return fmt.Errorf("mount a tmpfs on %s: %w", layout.Staging, err)
	}
	if err := os.MkdirAll(filepath.Join(layout.StagedOwnDir, layout.EmptyFolder), 0o755); err != nil {
		return err
	}
	l.OwnFiles[layout.EmptyFile], l.OwnFiles[boxinit.Name] = nil, nil
	for name, content := range l.OwnFiles {
		if err := os.WriteFile(filepath.Join(layout.StagedOwnDir, name), content, 0o644); err != nil {
			return err
		}
	}
	for i, path := range l.Trees {
		if err := attachTree(trees[i], path); err != nil {
			return err
		}
	}
	for _, u := range l.Underlays {
		if err := unix.Mount(string(u.Source), string(u.Target), u.Type, u.Flags, string(u.Data)); err != nil {
			return fmt.Errorf("mount %s on %s: %w", u.Source, u.Target, err)
		}
	}
	return nil
}

// startBwrap gives bwrap an empty environment, which it would show in /proc.
func (l *launch) startBwrap() error {
	// Once bwrap has the only copy of init's socket, its death shows as that socket's end.
	defer unix.Close(initFD)
	files := []uintptr{0, 1, 2, initFD}
	for _, content := range [][]byte{l.Arguments, l.Seccomp} {
		fd, err := unix.MemfdCreate("bwrap", unix.MFD_CLOEXEC)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if _, err := unix.Pwrite(fd, content, 0); err != nil {
			return err
		}
		files = append(files, uintptr(fd))
	}
	_, err := syscall.ForkExec(string(l.Bwrap), []string{"bwrap", "--args", strconv.Itoa(argumentsFD), initPath, boxinit.Role.Arg()}, &syscall.ProcAttr{Files: files})
	return err
}
