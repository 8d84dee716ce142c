package box

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/wire"
)

// This file is the helper's side of a launch. bwrap.go is the supervisor's.

// stage makes the sources of bwrap's mounts.
func (l *launch) stage(supervisor *helperConn, trees []*os.File) error {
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
	l.OwnFiles[layout.EmptyFile] = nil
	l.OwnFiles[boxinit.Name] = nil // bwrap mounts the binary on it
	for name, content := range l.OwnFiles {
		mode := os.FileMode(0o644)
		if bytes.HasPrefix(content, []byte("#!")) {
			mode = 0o755
		}
		path := filepath.Join(layout.StagedOwnDir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, mode); err != nil {
			return err
		}
	}
	for i, path := range l.Trees {
		if err := attachTree(trees[i], path); err != nil {
			return err
		}
	}
	// This comes before the underlays, which may cover the folder.
	if err := stageThrowaway(supervisor, string(l.Throwaway), l.ThrowawaySize); err != nil {
		return err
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
